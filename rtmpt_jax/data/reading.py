"""Read and check the trials of either family."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells
from rtmpt_jax.data import counts, untimed
from rtmpt_jax.data.categories import about_unseen, as_in_model, match_categories
from rtmpt_jax.data.raw import RawData, texts
from rtmpt_jax.data.reader import Reader, Wanted
from rtmpt_jax.data.trials import ONE_GROUP, Trials
from rtmpt_jax.errors import InputError
from rtmpt_jax.trees.model import Model

_MOST_TIME_OUTS = 1 / 3


def _check_groups(rows: pd.DataFrame) -> None:
    remedy = "Fill it in. If that is the group's name, give it another."
    cells.refuse_rows(
        rows["group"], cells.is_missing(rows["group"]), "The group is missing", remedy
    )
    first = rows["group"].groupby(rows["person"].to_numpy()).transform("first")
    cells.refuse_rows(
        "person " + rows["person"] + " in " + rows["group"] + ", before in " + first,
        rows["group"] != first,
        "A person is in two groups",
        "Give different people different IDs. For a factor within people, give the column "
        "another name and use it in a formula.",
    )


def _one_row_for_each_trial(reader: Reader, model: Model, with_times: bool) -> None:
    """Expand a table of counts, which is known by having each cell of the design once."""
    if not with_times and not reader.has("category"):
        if not reader.has("person"):
            reader.table = reader.table.assign(person=np.arange(len(reader.table)) + 1)
        reader.table = counts.lengthened(model, reader.table, reader.expected)
        reader.named["count"] = "count"
    roles = [role for role in reader.names if role not in ("rt", "count")]
    design = pd.DataFrame(
        {role: reader.column(role).to_numpy() for role in roles if reader.has(role)}
    )
    names = tuple(name for name in counts.NAMES if name not in reader.covariates)
    once, named = not design.duplicated().any(), "count" in reader.named
    likely = names if once else () if reader.has("rt") else counts.PLAIN_NAMES
    likely = tuple(name for name in likely if name in names)
    count = reader.column("count") if named else cells.find_column(reader.table, "count", likely)
    if count is not None and with_times and (named or len(design) > 2 * len(model.categories)):
        raise InputError(
            f"The table seems to hold counts, in its column {count.name}. Times need a row for "
            "each trial. To fit the counts alone, give --counts-only (times=False in Python)."
        )
    if count is not None and not with_times:
        reader.table, reader.counted = counts.repeated(reader.table, count), [str(count.name)]
        reader.notes.append(f"The table holds counts, of {len(reader.table):,} trials in all.")
    elif once and not with_times and len(design) > 2 * len(model.categories):
        raise InputError(
            "No person has any category twice, so the table seems to hold counts. Name their "
            "column with --column count=NAME (columns={'count': NAME} in Python)."
        )
    elif not with_times:
        count = cells.find_column(reader.table, "count", names)
        if count is not None and counts.may_be_counts(reader.table, count, reader.column("person")):
            raise InputError(
                f"The column {count.name} may hold counts. If so, give --column count={count.name} "
                "(columns= in Python). If each row is one trial, give that column another name."
            )


def _untimed_rows(reader: Reader, given: untimed.Untimed, by_name: np.ndarray) -> np.ndarray:
    """A placeholder's category says nothing."""
    meeting = [reader.meeting(condition) for condition in given.conditions]
    return np.any([by_name & (not reader.planned), *meeting], axis=0)


def read_trials(
    model: Model,
    raw: RawData,
    wanted: Wanted = Wanted(),
    *,
    with_times: bool = True,
    planned: bool = False,
) -> Trials:
    """Trials of a tree model."""
    roles = ["person", "group", "tree", "category", "rt"]
    if "count" not in wanted.covariates:
        roles.append("count")
    names = {category.name for category in model.categories}
    without_time = untimed.Untimed(model, texts(raw.untimed), planned)
    hints = [] if with_times else [name for name in names if not name.isdecimal()]
    reader = Reader(raw, roles, wanted, planned, hints)
    if not planned:
        _one_row_for_each_trial(reader, model, with_times)
    has_trees = reader.has("tree") and not planned
    reader.begin(["tree", "category"] if has_trees else ["category"], [*model.trees, *names])
    rows, advice = reader.rows, reader.about_time_outs
    reader.label("group", ONE_GROUP)
    reader.label("tree", model.trees[0] if len(model.trees) == 1 else None)
    rows["tree"] = as_in_model(rows["tree"], model.trees)
    category = as_in_model(cells.text(reader.column("category")), names)
    known = category.isin(names | ({str(len(model.categories))} if model.numbered else set()))
    by_name = without_time.by_name(rows["tree"], category)
    is_untimed = _untimed_rows(reader, without_time, by_name) & known.to_numpy()
    timed_out = reader.timed_out(known.to_numpy(), is_untimed)
    unanswered = (category == "").to_numpy() & ~timed_out
    if raw.untimed:
        advice += " If no response is a category, say which with --label category:=NAME (labels=)."
    elif unanswered.mean() > _MOST_TIME_OUTS:
        advice += " So many are more likely rows of fixations or feedback; then empty their tree."
    cells.refuse_rows(category, unanswered, "The category is missing", f"Fill it in. {advice}")
    rows["category"] = category.mask(timed_out, "").to_numpy()
    about_categories = match_categories(model, rows, reader.has("tree"), advice)
    categories = without_time.categories(rows, is_untimed, by_name)
    if raw.timeouts == "untimed":
        withheld = rows["tree"].map(untimed.withheld(model, categories))
        rows["category"] = rows["category"].mask(timed_out, withheld.to_numpy())
        is_untimed, timed_out = is_untimed | timed_out, np.zeros_like(timed_out)
    elif raw.timeouts is None:
        untimed.refuse_hidden(rows, categories)
    reader.notes += about_categories + about_unseen(model, rows)
    _check_groups(rows)
    if with_times or raw.outliers:
        reader.times(timed_out, is_untimed)
    if with_times and raw.untimed:
        reader.notes.append(untimed.note(rows, categories))
    return replace(reader.finish(), untimed=categories if with_times else ())


def read_times(raw: RawData, wanted: Wanted = Wanted(), *, planned: bool = False) -> Trials:
    """Trials of a regression, which have no tree and no category."""
    if raw.untimed or raw.labels or raw.timeouts == "untimed":
        raise InputError(
            "A regression has no categories, so it takes no labels and no untimed trials. Leave "
            "those trials out with --where (where= in a RawData)."
        )
    reader = Reader(raw, ["person", "rt"], wanted, planned)
    reader.begin(["rt", *reader.covariates])
    none = np.zeros(len(reader.rows), bool)
    reader.times(reader.timed_out(None, none), none)
    return reader.finish()
