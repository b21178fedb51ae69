"""CSV output that a spreadsheet shows as text and that viewfold reads back unchanged."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from viewfold.data.table import chunks
from viewfold.io.cells import escape

_NEEDS_QUOTES = re.compile('[,"\n]')


def append_csv(path: Path, table: pd.DataFrame) -> None:
    """Add a frame's rows, without its index, to a staged file; with the header if that is still empty.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    with path.open("ab") as file:
        if not file.tell():
            file.write(b",".join(_cell(str(name)) for name in table.columns) + b"\n")
        dtypes = np.array(list(map(str, table.dtypes)))
        edges = [0, *np.flatnonzero(dtypes[1:] != dtypes[:-1]) + 1, len(dtypes)]
        for rows in chunks(*table.shape):
            runs = (_lines(table.iloc[rows, start:stop]) for start, stop in pairwise(edges))
            file.writelines(b",".join(parts) + b"\n" for parts in zip(*runs, strict=True))


def _lines(run: pd.DataFrame) -> list[bytes]:
    """Spell each row of columns that have one type."""
    dtype = run.dtypes.iloc[0]
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not np.isinf(values := run.to_numpy()).any():
        # JSON spells a number as CSV does, in the fewest digits that read back exactly, and orjson is far
        # quicker at it than pandas. It would lose an infinity.
        text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
        return text[2:-2].replace(b"null", b"").split(b"],[")
    cells = run.astype(object).to_numpy()
    return [b",".join(map(_cell, row)) for row in np.where(pd.isna(cells), "", cells)]


def _cell(value: Any) -> bytes:
    # A bare carriage return would start a new row in a spreadsheet.
    text = escape(value.replace("\r", "\n")) if isinstance(value, str) else str(value)
    return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()


def id_text(ids: pd.Index) -> list[str]:
    """Spell ids for a file. An unlinked row's is ``view:row``."""
    return [":".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in ids]


def with_ids(ids: pd.Index, table: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """Put the ids before the columns of a result."""
    frame = pd.DataFrame(table).reset_index(drop=True)
    frame.insert(0, "id", id_text(ids), allow_duplicates=True)
    return frame


def file_name(view: str) -> str:
    """A view's name, made safe to use as a file's: it may come from a sheet or from a model file."""
    return re.sub(r"[^\w.() +-]|^\.", "_", view)[:100]
