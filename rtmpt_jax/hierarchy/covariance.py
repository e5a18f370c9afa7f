"""The scaled inverse-Wishart prior on person effects (Klauer & Kellen 2018, section 2.3.2).

The covariance is diag(xi) Q diag(xi), with Q inverse Wishart and each xi normal. It is held as its
SDs and the Bartlett factor B, where inverse(Q) = B'B and B is lower triangular. The data then bear
on the SDs directly, and the entries of B are independent a priori. The sign of xi changes nothing,
so xi is kept positive under a folded prior. Independent blocks share one block-diagonal B.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from rtmpt_kernels.fusion import contract, materialized, product, stored
from rtmpt_kernels.layout import PAD
from rtmpt_kernels.rows import rows_at
from rtmpt_kernels.variates import gamma

Vector = Float[Array, " parameter"]
Matrix = Float[Array, "parameter parameter"]
Entries = Float[Array, " entry"]
Members = Float[Array, "parameter member"]


class CovariancePrior(NamedTuple):
    scale_mean: Vector
    scale_sd: Vector
    df: Vector
    """The degrees of freedom of the parameter's block."""


def log_scale_prior(prior: CovariancePrior, xi: Vector) -> Vector:
    precision = prior.scale_sd**-2
    fold = jax.nn.softplus(-2 * xi * prior.scale_mean * precision)
    return fold - (xi - prior.scale_mean) ** 2 * precision / 2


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
        """The free entries of B: the logs of its diagonal, then those below it."""
        return self.size + len(self._below[0])

    @property
    def _later(self) -> Int[np.ndarray, " parameter"]:
        return np.triu(self.same_block, 1).sum(1)

    def _bartlett(self, entries: Entries) -> Matrix:
        index = np.full((self.size, self.size), PAD)
        index[self._below] = np.arange(self.size, self.entries)
        np.fill_diagonal(index, np.arange(self.size))
        values = jnp.where(np.arange(self.entries) < self.size, jnp.exp(entries), entries)
        return rows_at(stored(values), index)

    def unwhiten(self, sd: Vector, entries: Entries, z: Members) -> tuple[Matrix, Vector, Members]:
        """The covariance's Cholesky factor, xi, and the effects whose standardised form is ``z``.

        The derivative is written out, which takes a GPU far fewer kernels. It does not
        pass through the factor, on which no density depends.
        """

        def forward(sd: Vector, entries: Entries, z: Members) -> tuple[tuple, tuple]:
            root = invert_lower(self._bartlett(entries))
            squares = (root**2).sum(1)
            xi, squares = materialized((sd * jax.lax.rsqrt(squares), squares))
            factor = stored(xi[:, None] * root)
            effects = stored(product(factor, z))
            return (factor, xi, effects), (sd, entries, z, root, xi, squares, factor, effects)

        def backward(kept: tuple, slopes: tuple) -> tuple[Vector, Entries, Members]:
            sd, entries, z, root, xi, squares, factor, effects = kept
            _, by_xi, by_effects = slopes
            by_log_xi = materialized((by_effects * effects).sum(1) + by_xi * xi)
            by_root = xi[:, None] * contract(by_effects, 1, z, 1)
            by_root = materialized(by_root - (by_log_xi / squares)[:, None] * root)
            by_bartlett = -contract(materialized(contract(root, 0, by_root, 0)), 1, root, 1)
            row, column = np.hstack([np.diag_indices(self.size), self._below])
            by_entries = rows_at(by_bartlett.ravel(), row * self.size + column)
            by_entries *= jnp.where(row == column, jnp.exp(entries), 1)
            return by_log_xi / sd, by_entries, contract(factor, 0, by_effects, 0)

        function = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
        function.defvjp(forward, backward)
        return function(sd, entries, z)

    def from_factor(self, factor: Matrix, xi: Vector) -> tuple[Vector, Entries]:
        """The SDs and entries that `unwhiten` would turn into these."""
        bartlett = invert_lower(factor) * xi
        entries = jnp.concatenate([jnp.log(jnp.diag(bartlett)), bartlett[self._below]])
        return jnp.linalg.norm(factor, axis=1), entries

    def log_prior(
        self, prior: CovariancePrior, sd: Vector, entries: Entries, xi: Vector
    ) -> Float[Array, ""]:
        """The density of the SDs and the entries, up to a constant."""
        log_diagonal, below = entries[: self.size], entries[self.size :]
        chi = (prior.df - self._later) * log_diagonal - jnp.exp(2 * log_diagonal) / 2
        return (chi + log_scale_prior(prior, xi) + jnp.log(xi / sd)).sum() - (below**2).sum() / 2

    def _draw_entries(self, key: PRNGKeyArray, df: Vector) -> Entries:
        diagonal, below = jax.random.split(key)
        chi_squared = 2 * gamma(diagonal, (df - self._later) / 2)
        normal = jax.random.normal(below, (self.entries - self.size,))
        return jnp.concatenate([jnp.log(chi_squared) / 2, normal])

    def draw_prior(self, key: PRNGKeyArray, prior: CovariancePrior) -> tuple[Matrix, Vector]:
        scale_key, key = jax.random.split(key)
        xi = jnp.abs(prior.scale_mean + prior.scale_sd * jax.random.normal(scale_key, (self.size,)))
        return xi[:, None] * invert_lower(self._bartlett(self._draw_entries(key, prior.df))), xi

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
        bartlett = self._bartlett(self._draw_entries(key, prior.df + effects.shape[1]))
        return self._scatter_root(xi, effects) @ invert_lower(bartlett)

    def draw_given_effects(
        self,
        key: PRNGKeyArray,
        prior: CovariancePrior,
        xi: Vector,
        effects: Float[Array, "parameter person"],
    ) -> tuple[Matrix, Vector]:
        """Draw the covariance given xi, and then xi given it.

        Given the covariance, xi_j has density xi^df exp(-xi^2 precision_jj / 2) times its prior:
        the first part is the proposal, and the prior decides on acceptance.
        """
        wishart_key, xi_key, accept_key = jax.random.split(key, 3)
        factor = self.draw_factor(wishart_key, prior, xi, effects)
        precision = (invert_lower(factor) ** 2).sum(0)
        proposal = jnp.sqrt(2 * gamma(xi_key, (prior.df + 1) / 2) / precision)
        gain = log_scale_prior(prior, proposal) - log_scale_prior(prior, xi)
        accept = -jax.random.exponential(accept_key, xi.shape) < gain
        return factor, jnp.where(accept, proposal, xi)
