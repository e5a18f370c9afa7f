"""The files of a comparison of laws."""

from pathlib import Path

from rtmpt_jax import folders
from rtmpt_jax.analysis.comparison import compare
from rtmpt_jax.analysis.laws import Laws
from rtmpt_jax.files import PathLike, prepare_folder, replacing
from rtmpt_jax.plots.gallery import gallery, plot
from rtmpt_jax.results.tables import write_csv


def write_laws(laws: Laws, folder: PathLike) -> None:
    """A folder for each fit, the comparison, and the item residuals if there are items."""
    folder = prepare_folder(folder)
    if (folder / folders.ORDERS).exists():
        folders.remove_comparison(folder)
    for name, fit in laws.fits.items():
        fit.write(folder / name, overwrite=True)
    folders.remove(folder, folders.OF_A_FIT + folders.OF_LAWS)
    write_csv(laws.table, folder / folders.LAWS_TABLE)
    if "item_residuals" in gallery(fit):
        with replacing(folder / folders.LAWS_PLOT) as temporary:
            plot(laws, "item_residuals").savefig(temporary)


def rewrite_laws(folder: Path) -> None:
    """After one of its fits has changed. The plot needs the covariate's name, so it is removed."""
    table = compare({law: folder / law for law in folders.LAWS})
    folders.remove(folder, [folders.LAWS_PLOT, folders.REPORT])
    write_csv(table, folder / folders.LAWS_TABLE)
