"""The scaled inverse-Wishart prior on person effects (Klauer & Kellen 2018, section 2.3.2).

The covariance is diag(xi) Q diag(xi), with Q inverse Wishart and each xi normal. Bartlett's factor
B is lower triangular, with inverse(Q) = B'B; independent blocks share one block-diagonal B. The
sign of xi changes nothing, so xi is kept positive under a folded prior.

HMC sees the SDs and B's *entries*: the log length of each column, and the asinh of each value below
the diagonal over its column's diagonal. Only the latter bear on the correlations, and for two
parameters that is Fisher's z, up to its sign. On B's own values, trajectories would diverge
wherever a diagonal value is small.

The R package's diffusion model has half-Cauchy SDs and LKJ correlations instead. The same
coordinates and moves serve: the columns' lengths then bear on nothing, and each inverse-Wishart
draw is a proposal, accepted by `Covariance.log_weight`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.special import betaln, gammaln

from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import contract, materialize, materialize_on_cpu, product
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.rows import rows_at
from rtmpt_kernels.variates import gamma

Vector = Float[Array, " parameter"]
Matrix = Float[Array, "parameter parameter"]
Entries = Float[Array, " entry"]
Members = Float[Array, "parameter member"]
_NODES = np.linspace(-20, 8, 57)  # in the SDs of a log length, whose lower tail is long


class CovariancePrior(NamedTuple):
    scale_mean: Vector
    scale_sd: Vector
    df: Vector
    """The degrees of freedom of the parameter's block."""
    log_constant: Float[Array, ""]
    """It normalises `Covariance.log_prior`."""
    lkj: Float[Array, ""] | None = None
    """The LKJ's shape. With it, ``scale_sd`` is the half-Cauchy's scale."""


def log_scale_prior(
    prior: CovariancePrior, xi: Array, rows: np.ndarray | slice = slice(None)
) -> Array:
    """Of the parameters in these rows, up to a constant."""
    mean, precision = prior.scale_mean[rows], prior.scale_sd[rows] ** -2
    return jax.nn.softplus(-2 * xi * mean * precision) - (xi - mean) ** 2 * precision / 2


def invert_lower(matrix: Matrix) -> Matrix:
    """It solves for the transpose, whose columns lie in memory as the inverse's rows should."""
    if len(matrix) == 1:
        return 1 / matrix
    # Made from the matrix, the identity shares its kernel on a GPU.
    identity = jnp.where(np.eye(len(matrix), dtype=bool), 1, 0 * matrix)
    return solve_triangular(matrix.T, identity.T).T


@dataclass(frozen=True)
class Covariance:
    blocks: tuple[int, ...]

    @cached_property
    def same_block(self) -> Bool[np.ndarray, "parameter parameter"]:
        block = np.repeat(np.arange(len(self.blocks)), np.array(self.blocks, int))
        return block[:, None] == block

    @cached_property
    def _below(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(np.tril(self.same_block, -1))

    @property
    def size(self) -> int:
        return sum(self.blocks)

    @property
    def entries(self) -> int:
        """How many there are: one for each column, then those below the diagonal."""
        return self.size + len(self._below[0])

    @cached_property
    def _later(self) -> Int[np.ndarray, " parameter"]:
        """How many parameters follow each in its block."""
        return np.triu(self.same_block, 1).sum(1)

    def prior(
        self, scale_mean: np.ndarray, scale_sd: np.ndarray, extra_df: np.ndarray | float
    ) -> CovariancePrior:
        df = self.same_block.sum(1) + extra_df
        half = (df - self._later) / 2  # each diagonal value of B is chi, with twice this df
        chi = (1 - half) * np.log(2) - gammaln(half)
        normals = -(self._later + 1) * np.log(2 * np.pi) / 2 - np.log(scale_sd)
        return CovariancePrior(*map(as_input, (abs(scale_mean), scale_sd, df, sum(chi + normals))))

    def lkj_prior(self, scale: np.ndarray, shape: float) -> CovariancePrior:
        """Its degrees of freedom make the inverse Wishart's correlations most like the LKJ's."""
        df, later = self.same_block.sum(1) + 2 * shape - 1, self._later
        chi = (1 - df / 2) * np.log(2) - gammaln(df / 2)
        half = shape + (later - 1).clip(0) / 2
        volume = later * ((2 * half - 1) * np.log(2) + betaln(half, half))
        log_constant = sum(chi - volume + np.log(2 / np.pi / scale))
        return CovariancePrior(*map(as_input, (0 * scale, scale, df, log_constant, float(shape))))

    def triangle(self, values: Entries) -> Matrix:
        """With the first values on its diagonal, and the rest below."""
        index = np.full((self.size, self.size), PAD)
        index[self._below] = np.arange(self.size, self.entries)
        np.fill_diagonal(index, np.arange(self.size))
        return rows_at(materialize_on_cpu(values), index)

    def entries_of(self, bartlett: Matrix) -> Entries:
        log_length = jnp.log((bartlett**2).sum(0)) / 2
        return jnp.append(log_length, jnp.arcsinh((bartlett / jnp.diag(bartlett))[self._below]))

    def partials_of(self, entries: Entries) -> Entries:
        """With Fisher's z of partial correlations below the diagonal. Unlike the entries of one
        column, those are independent under the prior."""
        below = jnp.tril(self.triangle(jnp.sinh(entries)), -1)
        partials = jnp.arcsinh(below / jnp.sqrt(1 + jnp.cumsum(below**2, 0) - below**2))
        return entries.at[self.size :].set(partials[self._below])

    def from_partials(self, partials: Entries) -> tuple[Entries, Float[Array, ""]]:
        """The inverse of `partials_of`, and its log Jacobian."""
        below = jnp.tril(self.triangle(partials), -1)
        log_lengths = jnp.cumsum(jnp.log(jnp.cosh(below)), 0)
        entries = jnp.arcsinh(jnp.tanh(below) * jnp.exp(log_lengths))[self._below]
        log_jacobian = (log_lengths[self._below] - jnp.log(jnp.cosh(entries))).sum()
        return partials.at[self.size :].set(entries), log_jacobian

    def unwhiten(
        self, sd: Vector, entries: Entries, z: Members
    ) -> tuple[Matrix, Vector, Members, Vector]:
        """The covariance's Cholesky factor, xi, the effects whose standardised form is ``z``, and
        the squared length of each of B's columns over its diagonal value.

        The derivative is written out, which takes a GPU far fewer kernels. It does not
        pass through the factor, on which no density depends.
        """
        row, column = np.hstack([np.diag_indices(self.size), self._below])

        def forward(sd: Vector, entries: Entries, z: Members) -> tuple[tuple, tuple]:
            unit = self.triangle(jnp.where(row == column, 1, jnp.sinh(entries)))
            root = invert_lower(unit)
            squares = (root**2).sum(1)
            scale, squares, columns = materialize(
                (sd * jax.lax.rsqrt(squares), squares, (unit**2).sum(0))
            )
            factor = materialize_on_cpu(scale[:, None] * root)
            effects = materialize_on_cpu(product(factor, z))
            kept = sd, entries, z, unit, root, scale, squares, factor, effects
            return (factor, scale, effects, columns), kept

        def backward(kept: tuple, slopes: tuple) -> tuple[Vector, Entries, Members]:
            sd, entries, z, unit, root, scale, squares, factor, effects = kept
            _, by_scale, by_effects, by_columns = slopes
            by_log_scale = materialize((by_effects * effects).sum(1) + by_scale * scale)
            by_root = scale[:, None] * contract(by_effects, 1, z, 1)
            by_root = materialize(by_root - (by_log_scale / squares)[:, None] * root)
            by_unit = -contract(materialize(contract(root, 0, by_root, 0)), 1, root, 1)
            by_unit += 2 * unit * by_columns
            by_entries = rows_at(by_unit.ravel(), row * self.size + column)
            by_entries *= jnp.where(row == column, 0, jnp.cosh(entries))
            return by_log_scale / sd, by_entries, contract(factor, 0, by_effects, 0)

        function = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
        function.defvjp(forward, backward)
        factor, scale, effects, columns = function(sd, entries, z)
        xi = scale * jnp.exp(entries[: self.size]) * jax.lax.rsqrt(columns)
        return factor, xi, effects, columns

    def from_factor(self, factor: Matrix, xi: Vector) -> tuple[Vector, Entries]:
        """The SDs and entries that `unwhiten` would turn into these."""
        return jnp.linalg.norm(factor, axis=1), self.entries_of(invert_lower(factor) * xi)

    def log_prior(
        self, prior: CovariancePrior, sd: Vector, entries: Entries, xi: Vector, columns: Vector
    ) -> Float[Array, ""]:
        """The density of the SDs and the entries."""
        by_column = self._by_column(prior, sd, entries[: self.size], xi, columns)
        return prior.log_constant + by_column.sum() + jnp.log(jnp.cosh(entries[self.size :])).sum()

    def _by_column(
        self, prior: CovariancePrior, sd: Vector, log_length: Array, xi: Array, columns: Vector
    ) -> Float[Array, "*node parameter"]:
        chi = prior.df * (log_length - jnp.log(columns) / 2) - jnp.exp(2 * log_length) / 2
        by_column = chi + jnp.log(xi / sd)
        if prior.lkj is None:
            by_column += log_scale_prior(prior, xi)
        else:
            log_diagonal = jnp.log(xi / sd) + jnp.log(columns) / 2 - log_length
            by_column += self._log_weights(prior, sd, log_diagonal, columns) - jnp.log(xi / sd)
        return by_column

    def log_prior_without_lengths(
        self, prior: CovariancePrior, sd: Vector, entries: Entries
    ) -> Float[Array, ""]:
        """No effect depends on the columns' lengths. Here they are integrated out of `log_prior`,
        by the trapezoid rule about each one's mode."""
        entries = entries.at[: self.size].set(0)
        _, unit_xi, _, columns = self.unwhiten(sd, entries, jnp.zeros((self.size, 1)))
        precision = prior.scale_sd**-2 if prior.lkj is None else 0
        square, linear = 1 + precision * unit_xi**2, precision * unit_xi * prior.scale_mean
        mode = (linear + jnp.sqrt(linear**2 + 4 * square * (prior.df + 1))) / (2 * square)
        width = (square * mode**2 + prior.df + 1) ** -0.5
        nodes = jnp.log(mode) + width * _NODES[:, None]
        values = self._by_column(prior, sd, nodes, unit_xi * jnp.exp(nodes), columns)
        by_column = jax.nn.logsumexp(values, 0) + jnp.log(width * (_NODES[1] - _NODES[0]))
        return prior.log_constant + by_column.sum() + jnp.log(jnp.cosh(entries)).sum()

    def log_prior_of_sds(self, prior: CovariancePrior, sd: Vector) -> Float[Array, ""]:
        """The sum of their marginal log densities, up to a constant."""
        alone = prior._replace(df=prior.df - self.same_block.sum(1) + 1)
        return Covariance((1,) * self.size).log_prior_without_lengths(alone, sd, 0 * sd)

    def _log_weights(
        self, prior: CovariancePrior, sd: Vector, log_diagonal: Vector, columns: Vector
    ) -> Vector:
        """``log_diagonal`` is that of the correlations' Cholesky factor."""
        of_sd = -jnp.log1p((sd / prior.scale_sd) ** 2)
        return of_sd + prior.df * (log_diagonal + jnp.log(columns) / 2)

    def log_weight(self, prior: CovariancePrior, factor: Matrix) -> Float[Array, ""] | float:
        """Of the covariance's prior given xi, over the inverse Wishart, up to a constant."""
        if prior.lkj is None:
            return 0.0
        sd, diagonal = jnp.linalg.norm(factor, axis=1), jnp.diag(factor)
        columns = (invert_lower(factor) ** 2).sum(0) * diagonal**2
        return (self._log_weights(prior, sd, jnp.log(diagonal / sd), columns) + jnp.log(sd)).sum()

    def _draw_bartlett(self, key: PRNGKeyArray, df: Vector) -> Matrix:
        diagonal, below = jax.random.split(key)
        chi_squared = 2 * gamma(diagonal, (df - self._later) / 2)
        normal = jax.random.normal(below, (self.entries - self.size,))
        return self.triangle(jnp.concatenate([jnp.sqrt(chi_squared), normal]))

    def _draw_xi(self, key: PRNGKeyArray, df: Vector, factor: Matrix) -> Vector:
        """From the density xi^(df - 1) exp(-xi^2 precision_jj / 2)."""
        return jnp.sqrt(2 * gamma(key, df / 2) / (invert_lower(factor) ** 2).sum(0))

    def draw_prior(self, key: PRNGKeyArray, prior: CovariancePrior) -> tuple[Matrix, Vector]:
        scale_key, key = jax.random.split(key)
        if prior.lkj is not None:  # the correlations of a Wishart are LKJ
            sd_key, xi_key = jax.random.split(scale_key)
            bartlett = self._draw_bartlett(key, prior.df)
            root = jnp.linalg.cholesky(bartlett.T @ bartlett)
            sd = prior.scale_sd * jnp.abs(jax.random.cauchy(sd_key, (self.size,)))
            factor = (sd / jnp.linalg.norm(root, axis=1))[:, None] * root
            return factor, self._draw_xi(xi_key, prior.df, factor)
        xi = jnp.abs(prior.scale_mean + prior.scale_sd * jax.random.normal(scale_key, (self.size,)))
        return xi[:, None] * invert_lower(self._draw_bartlett(key, prior.df)), xi

    def _scatter_root(self, xi: Vector, effects: Float[Array, "parameter person"]) -> Matrix:
        scatter = jnp.where(self.same_block, effects @ effects.T, 0) + jnp.diag(xi**2)
        return jnp.linalg.cholesky(scatter)

    def log_marginal(
        self, prior: CovariancePrior, xi: Vector, effects: Float[Array, "parameter person"]
    ) -> Float[Array, ""]:
        """The effects' density with the covariance integrated out, up to a function of xi."""
        return -(prior.df + effects.shape[1]) @ jnp.log(jnp.diag(self._scatter_root(xi, effects)))

    def newcomer_precision(
        self, prior: CovariancePrior, xi: Vector, effects: Float[Array, "parameter person"]
    ) -> Matrix:
        """The inverse scale of one person's t distribution given the rest. That column is zero."""
        df = prior.df + effects.shape[1] - self.same_block.sum(1)
        root = invert_lower(self._scatter_root(xi, effects)) * jnp.sqrt(df)
        return root.T @ root

    def draw_factor(
        self,
        key: PRNGKeyArray,
        prior: CovariancePrior,
        xi: Vector,
        effects: Float[Array, "parameter person"],
    ) -> Matrix:
        """Given xi and the effects, the covariance is inverse Wishart."""
        bartlett = self._draw_bartlett(key, prior.df + effects.shape[1])
        return self._scatter_root(xi, effects) @ invert_lower(bartlett)

    def draw_given_effects(
        self,
        key: PRNGKeyArray,
        prior: CovariancePrior,
        old_factor: Matrix,
        xi: Vector,
        effects: Float[Array, "parameter person"],
    ) -> tuple[Matrix, Vector]:
        """Draw the covariance given xi, and then xi given it.

        Given the covariance, xi_j has density xi^df exp(-xi^2 precision_jj / 2) times its prior:
        the first part is the proposal, and the prior decides on acceptance.
        """
        wishart_key, xi_key, accept_key = jax.random.split(key, 3)
        factor = self.draw_factor(wishart_key, prior, xi, effects)
        if prior.lkj is not None:
            gain = self.log_weight(prior, factor) - self.log_weight(prior, old_factor)
            factor = jnp.where(-jax.random.exponential(accept_key) < gain, factor, old_factor)
            return factor, self._draw_xi(xi_key, prior.df, factor)
        proposal = self._draw_xi(xi_key, prior.df + 1, factor)
        gain = log_scale_prior(prior, proposal) - log_scale_prior(prior, xi)
        accept = -jax.random.exponential(accept_key, xi.shape) < gain
        return factor, jnp.where(accept, proposal, xi)
