"""Each person's likelihood given the population, by importance sampling over their parameters.

The estimate is unbiased. If one of its particles is the person's own posterior draw, its reciprocal
is unbiased instead, which is what bridge sampling and leaving a person out need.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rtmpt_jax.hierarchy.covariance import invert_lower
from rtmpt_jax.integration.factors import Blocks, Factors, Point
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.parameters.people import People
from rtmpt_jax.target import Scalar
from rtmpt_kernels.arrays import as_input
from rtmpt_kernels.fusion import each

Matrices = Float[Array, "person block block"]
PARTICLES = 16
_REACH = 1.5  # of the differences that give a person's curvature, in SDs
_TRUST = 0.8  # in that curvature
_LONGEST_MOVE = 2.0  # in SDs
_MOST_WIDENING = 2.5
_LEAST_VARIANCE = 1e-12
_BROAD_SHARE = 0.3  # of the particles come from a normal that is nearer the prior,
_BROAD_PRECISION = 0.25  # with this share of the data's precision


class Guide(NamedTuple):
    """A normal that matches each person's own parameters over the whole posterior."""

    mean: Blocks
    precision: Matrices

    @classmethod
    def of(cls, draws: Float[np.ndarray, "draw person block"]) -> "Guide":
        centred = (draws - draws.mean(0)).swapaxes(0, 1)
        covariance = centred.mT @ centred / len(draws) + _LEAST_VARIANCE * np.eye(draws.shape[2])
        return cls(as_input(draws.mean(0)), as_input(np.linalg.inv(covariance)))


def _times(matrices: Matrices, vectors: Blocks) -> Blocks:
    return (matrices * vectors[..., None, :]).sum(-1)


class Normals(NamedTuple):
    """One for each person's block."""

    mean: Blocks
    whitener: Matrices
    """Upper triangular, as is its inverse,"""
    root: Matrices

    @classmethod
    def of(cls, mean: Blocks, precision: Matrices) -> "Normals":
        factor = each(jnp.linalg.cholesky, precision)
        return cls(mean, factor.mT, each(invert_lower, factor).mT)

    def log_density(self, blocks: Blocks) -> People:
        z = _times(self.whitener, blocks - self.mean)
        log_scales = jnp.log(jnp.diagonal(self.whitener, axis1=1, axis2=2))
        return (log_scales - (z**2 + np.log(2 * np.pi)) / 2).sum(1)


def _refined(factors: Factors, point: Point, normals: Normals, data: Data) -> Normals:
    """A damped Newton step on the log density, as smoothed by the normals themselves."""
    size, position = normals.mean.shape[1], factors.position(point)

    def slope_at(step: Float[Array, " block"]) -> Blocks:
        blocks = normals.mean + _REACH * normals.root @ step
        return _times(
            normals.root.mT, factors.gradient(factors.with_people(position, blocks), data)
        )

    slopes = jax.lax.map(slope_at, np.vstack([np.zeros(size), np.eye(size), -np.eye(size)]))
    centre, above, below = jnp.split(slopes, [1, size + 1])
    slope = centre[0] + (above + below - 2 * centre).sum(0) / (2 * _REACH**2)
    curvature = (below - above).swapaxes(0, 1) / (2 * _REACH)
    change = Normals.of(slope, _TRUST * curvature + (1 - _TRUST) * np.eye(size))
    is_sound = (jnp.abs(change.root) < _MOST_WIDENING).all((1, 2), keepdims=True)
    whitener, root = (jnp.where(is_sound, x, np.eye(size)) for x in change[1:])
    move = jnp.nan_to_num(_TRUST * _times(root, _times(root.mT, slope)))
    move /= jnp.maximum(1, jnp.linalg.norm(move, axis=1, keepdims=True) / _LONGEST_MOVE)
    mean = normals.mean + _times(normals.root, move)
    return Normals(mean, whitener @ normals.whitener, normals.root @ root)


def _proposals(factors: Factors, point: Point, guide: Guide, data: Data) -> tuple[Normals, Normals]:
    """A close one and a broad one. They start from the guide times the population's normal."""
    offset, matrix = factors.centring(point, data)
    of_prior = jnp.diag(jnp.arange(len(matrix)) < factors.posterior.structure.people.size)
    pull = _times(guide.precision, guide.mean - offset) @ matrix
    first = Normals.of(pull, of_prior + matrix.T @ guide.precision @ matrix)
    first = first._replace(mean=_times(first.root, _times(first.root.mT, pull)))
    close = _refined(factors, point, first, data)
    precision = close.whitener.mT @ close.whitener
    broad = _BROAD_PRECISION * precision + (1 - _BROAD_PRECISION) * of_prior
    return close, Normals.of(close.mean, broad)


class Integrated(NamedTuple):
    log_prior: Scalar
    people: People
    """Each one's log likelihood."""


def integrate(
    factors: Factors,
    key: PRNGKeyArray,
    point: Point,
    drawn: Blocks,
    is_drawn: Bool[Array, ""],
    data: Data,
    guide: Guide,
) -> Integrated:
    """If the point ``is_drawn`` from the posterior, ``drawn`` has the people that go with it."""
    close, broad = _proposals(factors, point, guide, data)
    position = factors.position(point)
    normal_key, choice_key = jax.random.split(key)
    z = jax.random.normal(normal_key, (PARTICLES, *drawn.shape))
    is_broad = jax.random.bernoulli(choice_key, _BROAD_SHARE, (PARTICLES, len(drawn), 1))
    particles = close.mean + jnp.where(is_broad, _times(broad.root, z), _times(close.root, z))
    particles = particles.at[0].set(jnp.where(is_drawn, drawn, particles[0]))

    def log_weight(blocks: Blocks) -> People:
        proposal = jnp.logaddexp(
            np.log1p(-_BROAD_SHARE) + close.log_density(blocks),
            np.log(_BROAD_SHARE) + broad.log_density(blocks),
        )
        return factors.people(factors.with_people(position, blocks), data) - proposal

    log_weights = jax.lax.map(log_weight, particles)
    total = jax.nn.logsumexp(jnp.where(jnp.isnan(log_weights), -jnp.inf, log_weights), axis=0)
    return Integrated(factors.log_prior(point, data), total - np.log(PARTICLES))
