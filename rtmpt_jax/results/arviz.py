"""A fit as ArviZ lays one out. The large groups are computed when they are first read."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Float, Int
from xarray.backends import BackendArray
from xarray.core import indexing

from rtmpt_jax.data.columns import MS
from rtmpt_jax.data.trials import in_ms
from rtmpt_jax.hierarchy.state import Values
from rtmpt_jax.integration.factors import Factors, Hyperpriors
from rtmpt_jax.likelihoods.protocol import Data
from rtmpt_jax.models.bound import BoundModel
from rtmpt_jax.models.posterior import Posterior
from rtmpt_jax.progress import working
from rtmpt_jax.results.draws import Draws, chain_after_chain, pointwise
from rtmpt_jax.results.evaluator import evaluator_for
from rtmpt_jax.results.replicates import passing, replicated
from rtmpt_jax.samplers.chain import CHAINS
from rtmpt_jax.samplers.modes import masses

_CUTS = (1, 2, 5, 10)  # into so many pieces a chain may be cut
_MOST_MISWEIGHT = 0.015
_STREAM = 1, 3  # keeps these random numbers apart from a fit's others
_CODE = "category_code"


def hyperpriors(target: Posterior, parameters: Values, data: Data) -> Hyperpriors:
    factors = Factors(target)
    point, _ = factors.split(parameters, data)
    return factors.hyperpriors(point, data)


def _pieces(shares: Float[np.ndarray, " mode"]) -> tuple[int, Int[np.ndarray, " mode"]]:
    """The fewest cuts of each chain, and how many pieces each mode gives, to match the shares."""
    for cuts in _CUTS:
        counts = np.round(CHAINS * cuts * shares / shares.max()).astype(int)
        if np.abs(counts / counts.sum() - shares).max() < _MOST_MISWEIGHT:
            break
    return cuts, counts


class _Later(BackendArray):
    def __init__(self, groups: "Groups", name: str, variable: str, shape: tuple[int, ...]) -> None:
        self._source = groups, name, variable
        self.shape, self.dtype = shape, np.dtype(np.float32)

    def _read(self, key: tuple) -> np.ndarray:
        groups, name, variable = self._source
        return getattr(groups, name)[variable].reshape(self.shape)[key]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def __deepcopy__(self, memo: Any) -> "_Later":
        return self


class Groups:
    """With several modes, each chain is an unbroken stretch of a real one, and the modes have
    numbers of chains that match their masses."""

    def __init__(self, bound: BoundModel, draws: Draws, seed: int) -> None:
        self._bound, self._draws, self._seed = bound, draws, seed
        self._cuts, self._counts = _pieces(masses([mode.evidence for mode in draws.modes]))
        self._shape = int(self._counts.sum()), draws.length // self._cuts

    def _in_chains(self, by_mode: Iterable[xr.Dataset]) -> xr.Dataset:
        parts = []
        for dataset, count in zip(by_mode, self._counts, strict=True):
            piece, chain = np.divmod(np.arange(count), CHAINS)
            draw = self._shape[1] * piece[:, None] + np.arange(self._shape[1])
            places = {
                "chain": xr.Variable("new_chain", chain),
                "draw": xr.Variable(("new_chain", "new_draw"), draw),
            }
            picked = dataset.drop_vars(places, errors="ignore").isel(places)
            parts.append(picked.rename(new_chain="chain", new_draw="draw"))
        return xr.concat(parts, "chain").assign_coords(self._axes)

    @property
    def _axes(self) -> dict[str, np.ndarray]:
        return {"chain": np.arange(self._shape[0]), "draw": np.arange(self._shape[1])}

    def stored(self) -> dict[str, xr.Dataset]:
        """The groups that a file holds."""
        modes = self._draws.modes
        statistics = [
            mode.statistics.drop_vars("divergences").assign(
                diverging=mode.statistics["divergences"] > 0,
                mode=xr.full_like(mode.statistics["n_steps"], number, int),
            )
            for number, mode in enumerate(modes, 1)
        ]
        trials = in_ms(self._bound.trials.table)[["row", "person", *self._bound.explained]]
        observed = {
            name: ("trial", column.to_numpy(float if name == "rt" else object))
            for name, column in trials.items()
        }
        if "category" in observed:
            timed_out = trials["category"] == ""
            observed[_CODE] = "trial", np.where(timed_out, np.nan, self._bound.categories)
        dataset = xr.Dataset(observed)
        return {
            "posterior": self._in_chains(mode.posterior for mode in modes),
            "sample_stats": self._in_chains(statistics),
            "observed_data": dataset.set_coords(list(dataset.keys() - set(self._outcomes))),
        }

    @cached_property
    def _parameters(self) -> Values:
        named = self._in_chains(mode.parameters for mode in self._draws.modes)
        return self._bound.schema.values(chain_after_chain(named.drop_vars(self._axes)))

    @cached_property
    def _outcomes(self) -> list[str]:
        explained = self._bound.explained
        return [name for name, role in (("rt", "rt"), (_CODE, "category")) if role in explained]

    @cached_property
    @working("Computing log-likelihoods")
    def log_likelihood(self) -> dict[str, np.ndarray]:
        as_given = np.argsort(self._bound.order)
        with evaluator_for(self._bound) as evaluator:
            pieces = evaluator.pieces(pointwise, [self._parameters], size=10)
            rows = [piece.log_likelihood[:, as_given].astype(np.float32) for piece in pieces]
        return {self._outcomes[0]: np.concatenate(rows)}

    @cached_property
    def log_prior(self) -> dict[str, np.ndarray]:
        with evaluator_for(self._bound) as evaluator:
            found = evaluator.over(hyperpriors, [self._parameters])
        return jax.tree.map(np.float32, found._asdict())

    @cached_property
    @working("Replicating")
    def posterior_predictive(self) -> dict[str, np.ndarray]:
        """A time-out, or a trial that the outlier rule would drop, is NaN."""
        bound, count = self._bound, math.prod(self._shape)
        generator = np.random.default_rng([self._seed, *_STREAM])
        keys = generator.integers(2**32, size=(count, 2), dtype=np.uint32)
        rt, code = np.empty((2, count, len(bound.order)), np.float32)
        for draw, responses in enumerate(replicated(bound, keys, self._parameters)):
            is_kept = passing(bound, responses) & ~np.isinf(responses.rt)
            rt[draw, bound.order] = np.where(is_kept, MS * responses.rt, np.nan)
            code[draw, bound.order] = np.where(is_kept, responses.category, np.nan)
        return {"rt": rt, _CODE: code}

    def _later(self, group: str, variables: Iterable[str], **sizes: int) -> xr.Dataset:
        shape, axes = (*self._shape, *sizes.values()), (*self._axes, *sizes)
        arrays = {name: _Later(self, group, name, shape) for name in variables}
        lazy = {name: (axes, indexing.LazilyIndexedArray(x)) for name, x in arrays.items()}
        return xr.Dataset(lazy, self._axes)

    def tree(self) -> xr.DataTree:
        trials = len(self._bound.order)
        later = {
            "log_likelihood": self._later("log_likelihood", self._outcomes[:1], trial=trials),
            "log_prior": self._later("log_prior", Hyperpriors._fields),
            "posterior_predictive": self._later(
                "posterior_predictive", self._outcomes, trial=trials
            ),
        }
        return xr.DataTree.from_dict(self.stored() | later)
