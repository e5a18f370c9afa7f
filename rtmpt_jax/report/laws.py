"""The files of a comparison of laws."""

from rtmpt_jax.analysis.laws import Laws
from rtmpt_jax.files import PathLike, prepare_folder
from rtmpt_jax.plots.gallery import gallery, plot
from rtmpt_jax.results.tables import write_csv


def write_laws(laws: Laws, folder: PathLike) -> None:
    """A folder for each fit, the comparison, and the item residuals if there are items."""
    folder = prepare_folder(folder)
    for name, fit in laws.fits.items():
        fit.write(folder / name, overwrite=True)
    write_csv(laws.table, folder / "laws.csv")
    if "item_residuals" in gallery(fit):
        plot(laws, "item_residuals").savefig(folder / "item_residuals.png")
