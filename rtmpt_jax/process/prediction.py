"""A tree model's parameters at new values of their covariates."""

import pandas as pd
import xarray as xr

from rtmpt_jax.problem import Prediction
from rtmpt_jax.process.coefficients import Coefficients
from rtmpt_jax.process.labels import named
from rtmpt_jax.process.units import coefficient_scale, from_link


def predictions(
    coefficients: Coefficients, posterior: xr.Dataset, table: pd.DataFrame
) -> list[Prediction]:
    """Of each parameter whose covariates the table has: for its people, or the median person."""
    found = []
    for own in named(coefficients):
        predictor = coefficients.predictor(own.parameter)
        if not predictor or not set(predictor.formula.variables) <= set(table):
            continue
        terms = [f"{own.key}: {column}" for column in predictor.fixed.names]
        by_group = posterior["coefficient"].sel(term=terms) / coefficient_scale(own.quantity)
        link = by_group.dot(xr.DataArray(predictor.fixed.at(table), dims=("row", "term")))
        labels = {"quantity": own.quantity, "name": own.name}
        if "person" not in table:
            found += [
                Prediction(labels | {"group": group}, from_link(own.quantity, x.to_numpy()))
                for group, x in zip(
                    link.indexes["group"], link.transpose("group", ...), strict=True
                )
            ]
            continue
        person = xr.DataArray(table["person"].to_numpy(str), dims="row")
        group = coefficients.rows.groupby("person")["group"].first()[table["person"]]
        link = link.sel(group=xr.DataArray(group.to_numpy(str), dims="row"), row=person["row"])
        places = coefficients.places(coefficients.varying, own.parameter)
        effects = posterior["person_effect"].isel(effect=places).sel(person=person)
        link = link + effects.dot(
            xr.DataArray(predictor.person.at(table), dims=("row", "effect")), dim="effect"
        )
        found.append(Prediction(labels, from_link(own.quantity, link.to_numpy())))
    return found
