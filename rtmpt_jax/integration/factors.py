"""A posterior as its factors: the population's prior, and one for each person given that.

A *point* is the population's part of a position. It has the effects of items too, which all people
share, and lacks the lengths of the covariances' columns, which are integrated out. It holds
correlations as partial ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int

from rtmpt_jax.hierarchy.covariance import CovariancePrior
from rtmpt_jax.hierarchy.effects import Coordinates, Effects, Layer
from rtmpt_jax.hierarchy.state import State, Values, expected_people
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Position, Scalar
from rtmpt_kernels.arrays import as_input

Point = Float[Array, " population"]
Blocks = Float[Array, "person block"]
"""Each person's part of a position."""
_MOST_LOGIT = 36.0  # a stored shift may have been rounded to its ceiling


class Hyperpriors(NamedTuple):
    """Log prior densities, up to constants. Those of the correlations are left out."""

    means: Scalar
    """Of the means and coefficients, on their link scales."""
    sds: Scalar


@dataclass(frozen=True)
class Factors:
    posterior: Posterior

    @cached_property
    def places(self) -> Int[np.ndarray, " population"]:
        """Of a point's coordinates in a position."""
        shapes, sizes = self.posterior.positions.shapes, self.posterior.dimensions
        layers = tuple(
            layer._replace(entries=as_input(np.arange(layer.entries.size) < layer.sd.size))
            for layer in shapes.layers
        )
        parts = shapes._replace(layers=layers).in_order()
        is_length = np.concatenate([part.ravel() for part in parts])
        return np.flatnonzero(is_length[: sizes.dense + sizes.diagonal] == 0)

    def blocks(self, position: Position) -> Blocks:
        sizes = self.posterior.dimensions
        return position[sizes.dense + sizes.diagonal :].reshape(sizes.block, sizes.persons).T

    def _position(self, point: Point) -> tuple[Position, Scalar]:
        """With zeros for the people, and its log Jacobian."""
        positions, layers = self.posterior.positions, self.posterior.structure.layers
        parts = positions.split(jnp.zeros(positions.dimensions.size).at[self.places].set(point))
        changed, log_jacobian = [], jnp.zeros(())
        for layer, coordinates in zip(layers, parts.layers, strict=True):
            entries, of_layer = layer.covariance.from_partials(coordinates.entries)
            changed.append(coordinates._replace(entries=entries))
            log_jacobian += of_layer
        return positions.join(parts._replace(layers=tuple(changed))), log_jacobian

    def position(self, point: Point) -> Position:
        position, _ = self._position(point)
        return position

    def with_people(self, position: Position, blocks: Blocks) -> Position:
        return position.at[-blocks.size :].set(blocks.T.ravel())

    def split(self, values: Values, data: Data) -> tuple[Point, Blocks]:
        layers = tuple(
            Effects(jnp.linalg.cholesky(covariance), jnp.ones(len(covariance)), effects)
            for covariance, effects in zip(values.covariances, values.effects, strict=True)
        )
        position = self.posterior.position(State(values.mean, layers, values.laws), data)
        blocks = jnp.nan_to_num(self.blocks(position), nan=_MOST_LOGIT, posinf=_MOST_LOGIT)
        positions = self.posterior.positions
        parts = positions.split(position)
        pairs = zip(self.posterior.structure.layers, parts.layers, strict=True)
        changed = [
            x._replace(entries=layer.covariance.partials_of(x.entries)) for layer, x in pairs
        ]
        return positions.join(parts._replace(layers=tuple(changed)))[self.places], blocks

    def centring(self, point: Point, data: Data) -> tuple[Blocks, Float[Array, "block block"]]:
        """A person's own parameters are this offset plus this matrix times their block."""
        structure, state = (
            self.posterior.structure,
            self.posterior.state(self.position(point), data),
        )
        expected = expected_people(structure, state.mean, data.design.membership)
        laws = len(structure.laws)
        offset = jnp.pad(expected.T, ((0, 0), (0, laws)))
        return offset, block_diag(state.people.factor, jnp.eye(laws))

    def _of_means_and_laws(self, point: Point, data: Data) -> tuple[Scalar, Scalar | int]:
        position, prior = self.position(point), data.prior
        populations = self.posterior.positions.split(position).law_populations
        laws = zip(self.posterior.structure.laws, prior.laws, populations, strict=True)
        means = prior.mean.log_density(self.posterior.state(position, data).mean)
        return means.sum(), sum(law.population_log_prior(numbers, x) for law, numbers, x in laws)

    def _layers(self, point: Point, data: Data) -> list[tuple[Layer, CovariancePrior, Coordinates]]:
        coordinates = self.posterior.positions.split(self.position(point)).layers
        layers = self.posterior.structure.layers
        return list(zip(layers, data.prior.covariances, coordinates, strict=True))

    def hyperpriors(self, point: Point, data: Data) -> Hyperpriors:
        means, of_laws = self._of_means_and_laws(point, data)
        sds = [
            layer.covariance.log_prior_of_sds(prior, layer.sd(x.sd))
            for layer, prior, x in self._layers(point, data)
        ]
        return Hyperpriors(means, jnp.stack(sds).sum() + of_laws)

    def log_prior(self, point: Point, data: Data) -> Scalar:
        structure, layers = self.posterior.structure, self._layers(point, data)
        means, of_laws = self._of_means_and_laws(point, data)
        _, log_jacobian = self._position(point)
        total = (
            means
            + of_laws
            + log_jacobian
            + structure.groups * np.log(structure.typical_changes).sum()
        )
        if (order := data.prior.mean.order) is not None:
            mean = self.posterior.state(self.position(point), data).mean
            _, of_order = order.imposed(order.released(mean))
            total += of_order
        for layer, prior, x in layers:
            total += layer.covariance.log_prior_without_lengths(prior, layer.sd(x.sd), x.entries)
            total += layer.log_jacobian(x.sd)
        return total + sum(norm.logpdf(x.z).sum() for _, _, x in layers[1:])

    def people(self, position: Position, data: Data) -> People:
        """The log density of each person's block and trials."""
        parts = self.posterior.positions.split(position)
        total = self.posterior.person_log_likelihood(
            self.posterior.parameters(position, data), data
        )
        for number, law in enumerate(self.posterior.structure.laws):
            prior = data.prior.laws[number]
            total += law.person_log_prior(
                prior, parts.law_populations[number], parts.law_people[number]
            )
            total += law.log_share_below(prior, data.ceiling)
        return total + norm.logpdf(parts.layers[0].z).sum(0)

    def gradient(self, position: Position, data: Data) -> Blocks:
        """Of `people`, approximately."""
        return self.blocks(self.posterior.approximate_gradient(position, data))
