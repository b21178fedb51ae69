"""Finding the labels and groups among the files, and putting them in the order of the samples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from viewfold.data.labels import Task, likely_task
from viewfold.data.linking import Link
from viewfold.data.table import dense
from viewfold.data.views import Views
from viewfold.errors import InputError, some
from viewfold.io.columns import parse_numbers, spelling, text_cells, type_column
from viewfold.io.source import Source
from viewfold.io.writing import id_text


@dataclass(frozen=True)
class _Column:
    """A column's cells, in the order of its table's rows. ``view`` is set if the table is a view."""

    source: Source
    cells: pd.Series
    view: str | None = None


class Facts:
    """The columns that hold the targets and the groups, taken before they are removed from the views."""

    def __init__(
        self,
        views: Mapping[str, Source],
        labels: Source | None,
        targets: list[str],
        groups: Source | None,
        group_column: str | None,
    ) -> None:
        self._targets: dict[str, list[_Column]] = {}
        if labels is not None:
            for name in targets or [_only_column(labels, "--target", but=group_column)]:
                self._targets[name] = _find(name, {None: labels}, "--target")
        else:
            own = [view.target for view in views.values() if view.target][:1]
            self._targets = {name: _find(name, views, "--target") for name in targets or own}
        self._groups: dict[str, list[_Column]] = {}
        if groups is not None:
            name = _only_column(groups, "--labels FILE --groups COLUMN")
            self._groups[name] = _find(name, {None: groups}, "--groups")
        elif group_column is not None:
            tables = {None: labels} if labels is not None and group_column in _names(labels) else views
            self._groups[group_column] = _find(group_column, tables, "--groups")

    @property
    def columns(self) -> dict[str, str]:
        """The names of those columns, and what each is."""
        return dict.fromkeys(self._groups, "grouping") | dict.fromkeys(self._targets, "target")

    def labels(
        self, X: Views, link: Link | None, fold: bool | None, task: Task | None, unlabeled: str | None
    ) -> tuple[pd.Series | pd.DataFrame | None, Task | None]:
        """The labels in the order of ``X.ids``, and what they are for."""
        if not self._targets or task == "embed":
            return None, None
        several = len(self._targets) > 1
        if several and task == "classify":
            raise InputError("Several targets can only be regressed. Name one column with --target.")
        task = "regress" if several else task
        y = {
            name: _gather(
                X, [_typed(name, column, task, unlabeled) for column in columns], link, fold
            ).rename(name)
            for name, columns in self._targets.items()
        }
        first = next(iter(y.values()))
        if first.isna().all():
            raise InputError(
                f'No sample has a value for "{first.name}". Check the labels, or leave them out.'
            )
        if several:
            return pd.DataFrame(y), task
        task = task or likely_task(first)
        if task == "classify" and first.dtype.kind == "f" and (first.dropna() % 1 == 0).all():
            first = pd.Series([np.nan if v != v else int(v) for v in first], X.ids, object, first.name)
        return first, task

    def groups(self, X: Views, link: Link | None, fold: bool | None) -> pd.Series | None:
        """The groups in the order of ``X.ids``."""
        for name, columns in self._groups.items():
            spelt = [
                replace(column, cells=text_cells(column.cells, column.source.options)) for column in columns
            ]
            return _gather(X, spelt, link, fold).rename(name)
        return None


def _names(source: Source) -> list[str]:
    """The columns that may hold labels: the annotations, then the table's own, numbered if unnamed."""
    width = source.values.shape[1]
    unnamed = ["label"] if width == 1 else range(1, width + 1)
    own = unnamed if source.columns is None else source.columns
    return [str(name) for name in (*(() if source.annotations is None else source.annotations), *own)]


def _only_column(source: Source, option: str, but: str | None = None) -> str:
    names = [source.target] if source.target else [name for name in _names(source) if name != but]
    if len(names) != 1:
        raise InputError(
            f"{source.origin} has the columns {some(names, 12) or 'of ids only'}. Choose with {option}."
        )
    return names[0]


def _find(name: str, tables: Mapping[str, Source] | Mapping[None, Source], option: str) -> list[_Column]:
    found = []
    for view, source in tables.items():
        annotated = 0 if source.annotations is None else source.annotations.shape[1]
        names = _names(source)[: annotated if view and source.columns is None else None]
        if name in names:
            at = names.index(name)
            if source.annotations is not None and at < annotated:
                cells = source.annotations.iloc[:, at]
            elif isinstance(source.values, pd.DataFrame):
                cells = source.values.iloc[:, at - annotated]
            else:
                cells = pd.Series(dense(source.values[:, [at - annotated]])[:, 0])
            found.append(_Column(source, cells, view))
    if not found:
        names = [column for source in tables.values() for column in _names(source)]
        close = get_close_matches(name, names) or names
        raise InputError(
            f'{option} names "{name}", but {", ".join(source.origin for source in tables.values())} '
            f"has no such "
            f"column. Did you mean {some(dict.fromkeys(close), 8)}?"
        )
    return found


def _typed(name: str, column: _Column, task: Task | None, unlabeled: str | None) -> _Column:
    """Make labels numbers if they all are, and not codes such as 007; otherwise text."""
    options = column.source.options
    text = text_cells(column.cells, options)
    numbers, bad = parse_numbers(column.cells, options)
    if unlabeled is not None:
        absent = (text == unlabeled).to_numpy() | (
            numbers == parse_numbers(pd.Series([unlabeled]), options)[0][0]
        )
        text, numbers, bad = text.mask(absent), np.where(absent, np.nan, numbers), bad & ~absent
    coded = name in options.categorical or any(re.fullmatch(r"0\d+", cell) for cell in text.dropna().unique())
    if bad.any() and task != "classify" and not coded:
        type_column(column.source, name, text, "numeric" if task else None)  # names a typo among numbers
    if task != "regress" and (coded or bad.any() or (task and np.nansum(numbers % 1))):
        return replace(column, cells=text)
    return replace(column, cells=pd.Series(numbers))


def _gather(X: Views, columns: list[_Column], link: Link | None, fold: bool | None) -> pd.Series:
    """Combine the tables that have a column; they must agree."""
    result = _align(X, columns[0], link, fold)
    for column in columns[1:]:
        more = _align(X, column, link, fold)
        if (clash := result.notna() & more.notna() & (result != more)).any():
            here, there = spelling(more[clash].iloc[0]), spelling(result[clash].iloc[0])
            raise InputError(
                f'{column.source.origin} has "{here}" for sample {X.ids[clash][0]}, but an earlier '
                f'table has "{there}". Correct one, or name the right table with --labels.'
            )
        result = result.combine_first(more).reindex(X.ids)
    return result


def _align(X: Views, column: _Column, link: Link | None, fold: bool | None) -> pd.Series:
    source, cells = column.source, column.cells
    if link == "none":
        return _align_unlinked(X, column, fold)
    if X.has_ids and source.ids is not None:
        return X.align(cells.set_axis(source.ids), fold=fold, origin=source.origin)
    if column.view is None and link != "position" and (X.has_ids or source.ids is not None):
        has, lacks = (
            ("The tables have", source.origin) if X.has_ids else (f"{source.origin} has", "the tables")
        )
        raise InputError(
            f"{has} ids, but there are none in {lacks}. Add them; or use --link id if row numbers are "
            f"the ids; "
            "or --link position if the rows are in one order."
        )
    if len(cells) < len(X) or cells.iloc[len(X) :].notna().any():
        raise InputError(
            f"{source.origin} has {len(cells)} rows, but the tables have {len(X)}. Give each row a line."
        )
    return cells.iloc[: len(X)].set_axis(X.ids)


def _align_unlinked(X: Views, column: _Column, fold: bool | None) -> pd.Series:
    """Unlinked rows go by ``view:row``, or by their own id where only one view uses it."""
    source = column.source
    ids = pd.Index(map(str, range(len(column.cells))) if source.ids is None else source.ids, dtype=object)
    flat = Views.assemble(X.tables, X.samples, X)
    flat.ids = pd.Index(id_text(X.ids), dtype=object)
    if column.view is not None:
        return column.cells.set_axis(f"{column.view}:" + ids).reindex(flat.ids).set_axis(X.ids)
    rows = X.ids.get_level_values("row").astype(str)
    if source.ids is None or ids.isin(rows[rows.duplicated()]).any():
        raise InputError(
            f"With --link none, each id in {source.origin} must name one row of one view. "
            f"Write them as VIEW:ROW, such as {flat.ids[0]}."
        )
    full = dict(zip(rows, flat.ids, strict=True))
    cells = column.cells.set_axis([full.get(key, key) for key in ids])
    return flat.align(cells, fold=fold, origin=source.origin).set_axis(X.ids)
