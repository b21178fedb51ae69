"""CSV output that a spreadsheet shows as text and that viewfold reads back unchanged."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from viewfold.io.cells import escape


def append_csv(path: Path, table: pd.DataFrame) -> None:
    """Add a frame's rows, without its index, to a staged file; with the header if that is still empty.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading removes.
    """
    safe = table.copy(deep=False)
    for column, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            safe.isetitem(column, table.iloc[:, column].astype(object).map(_escaped))
    header = not path.stat().st_size and [escape(str(name)) for name in table.columns]
    safe.to_csv(path, mode="a", index=False, header=header, lineterminator="\n", compression=None)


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


def _escaped(cell: Any) -> Any:
    # A bare carriage return is not quoted by the writer, yet starts a new row in a spreadsheet.
    return escape(cell.replace("\r", "\n")) if isinstance(cell, str) else cell
