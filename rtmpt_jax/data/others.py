"""The columns of a user's table that the model does not use."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from rtmpt_jax.data import columns as cells


def _kept(column: pd.Series) -> pd.Categorical | np.ndarray:
    """Numbers, or else text. Codes such as 007, and IDs too long for a float, are text."""
    if pd.api.types.is_float_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(column.astype(object).where(column.notna(), "").map(str))
    spelled = cells.text(pd.Series(distinct))
    values, is_code = cells.numbers(spelled), spelled.str.fullmatch(r"0\d+|\d{16,}")
    if is_code.any() or (values.isna() & ~cells.has_no_value(spelled)).any():
        return pd.Categorical(spelled.to_numpy(object))[codes]
    is_whole = spelled.str.fullmatch(r"-?\d{1,15}").all()
    return values.to_numpy(int if is_whole else float)[codes]


def other_columns(
    table: pd.DataFrame, used: Collection[str], taken: Collection[str]
) -> pd.DataFrame:
    """All with a heading that are not ``used``. A name that is ``taken`` gets '_given' added."""
    seen: Counter[str] = Counter()
    kept = {}
    for heading, column in table.items():
        name = str(heading).strip()
        if name and str(heading) not in used:
            name += "_given" if name.lower() in taken else ""
            seen[name] += 1
            kept[name if seen[name] == 1 else f"{name}_{seen[name]}"] = _kept(column)
    return pd.DataFrame(kept, pd.RangeIndex(len(table)))
