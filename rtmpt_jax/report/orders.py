"""The files of a comparison of orders."""

import json
import re
from pathlib import Path

import pandas as pd

from rtmpt_jax import folders
from rtmpt_jax.analysis.orders import Orders, Rival
from rtmpt_jax.api import load
from rtmpt_jax.files import write_text
from rtmpt_jax.progress import working
from rtmpt_jax.results.tables import write_csv


def _write_comparison(orders: Orders, inner: list[str], folder: Path) -> None:
    table = json.loads(orders.table.to_json(orient="records", double_precision=15))
    about = {"format_version": 1, "folders": inner, "table": table, "notes": list(orders.notes)}
    folders.remove(folder, [folders.REPORT])
    write_csv(orders.table, folder / folders.ORDERS_TABLE)
    write_text(folder / folders.VERDICT, orders.verdict() + "\n")
    write_text(folder / folders.ORDERS, json.dumps(about, indent=1))


def write_orders(orders: Orders, folder: Path) -> None:
    """A folder for each fit, the table and the verdict."""
    folders.remove_comparison(folder)
    folders.remove(folder, folders.OF_A_FIT)
    inner = [
        f"{number}_{re.sub(r'[^A-Za-z0-9]+', '_', order)[:40]}_{kind}"
        for number, (order, kind) in enumerate(orders.fits, 1)
    ]
    for name, fit in zip(inner, orders.fits.values(), strict=True):
        fit.write(folder / name, overwrite=True)
    _write_comparison(orders, inner, folder)


def read_orders(folder: Path) -> Orders:
    about = folders.about_orders(folder)
    table = pd.DataFrame(about["table"])
    numbers = table.columns.difference(["kind", "order", "converged", "rare", "problem"])
    rivals = map(Rival, table["order"], table["kind"])
    fits = dict(zip(rivals, map(load, folders.inner_fits(folder)), strict=True))
    return Orders(fits, table.astype(dict.fromkeys(numbers, float)), about["notes"])


def rewrite_orders(folder: Path) -> None:
    """After one of its fits has changed."""
    earlier, inner = read_orders(folder), [path.name for path in folders.inner_fits(folder)]
    with working("Weighing the evidence"):
        _write_comparison(Orders.of(earlier.fits, earlier.notes), inner, folder)
