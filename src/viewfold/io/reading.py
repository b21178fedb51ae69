"""From files to ``Views``, with their labels and groups."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfold.data.codec import Codec
from viewfold.data.labels import Task
from viewfold.data.linking import Link
from viewfold.data.table import Table, as_table
from viewfold.data.views import Views
from viewfold.errors import InputError, some
from viewfold.io.columns import typed_frame
from viewfold.io.formats import is_file, read_sources, split_location, stem
from viewfold.io.labels import Facts
from viewfold.io.options import ReadOptions, options_for
from viewfold.io.orientation import orient, transpose
from viewfold.io.source import Source, notice

Location = str | os.PathLike[str]
Locations = Location | Iterable[Location] | Mapping[str, Location]


@dataclass(frozen=True)
class Inputs:
    """What a set of files holds.

    Attributes
    ----------
    sources
        For each view, where it came from and notes on how it was read.
    y, groups
        In the order of ``X.ids``, with NaN for a sample that has none; a frame for several targets.
    task
        What the labels were taken for, if there are any.
    """

    X: Views
    sources: dict[str, Source]
    y: pd.Series | pd.DataFrame | None = None
    groups: pd.Series | None = None
    task: Task | None = None


def read(
    files: Locations,
    link: Link | None = None,
    *,
    fold: bool | None = None,
    counts: Iterable[str] = (),
    model: Any = None,
    **options: Any,
) -> Views:
    """Read tables as views.

    Parameters
    ----------
    files
        A path, a list of paths, or a dict from view name to path. ``"book.xlsx:Sheet"`` is one part.
    link, fold, counts
        As for `Views`.
    model
        A fitted estimator, whose column types take the place of detection.
    **options
        The fields of `viewfold.io.options.ReadOptions`, such as ``sep``, ``missing`` or ``transpose``:
        a value for every file, or a dict from view name to value.
    """
    return read_inputs(files, link, fold=fold, counts=counts, model=model, task="embed", **options).X


def read_inputs(
    files: Locations,
    link: Link | None = None,
    *,
    labels: Location | None = None,
    target: str | Iterable[str] = (),
    groups: Location | None = None,
    task: Task | None = None,
    unlabeled: str | None = None,
    fold: bool | None = None,
    counts: Iterable[str] = (),
    model: Any = None,
    **options: Any,
) -> Inputs:
    """Read tables as `read` does, with their labels and groups, which are never left among the features.

    Parameters
    ----------
    labels
        A table of labels. Without it they come from `target`, or from a benchmark file's own labels.
    target
        The column or columns to predict: of `labels` if that is given, or else of a view or of ``obs``.
    groups
        Such a column, or a table, that gives each sample's group.
    task
        "classify", "regress", or "embed" to ignore the labels. By default it follows from their values.
    unlabeled
        A label that means that there is none.
    """
    codecs: Mapping[str, Codec] = {} if model is None else model.codecs_
    targets = [target] if isinstance(target, str) else list(target)
    groups_file = groups is not None and is_file(split_location(groups)[1])
    group_column = None if groups is None or groups_file else str(groups)
    text = {*targets, group_column or ""}
    text |= {codec.columns[position] for codec in codecs.values() for position in codec.categories}

    reader = _Reader(link, options)
    views = reader.views(files, text)
    label_table = reader.table("labels", labels)
    group_table = reader.table("groups", groups if groups_file else None)
    reader.check_names()
    beside = [table for table in (label_table, group_table) if table is not None]
    # A workbook may hold the labels on a sheet beside its views.
    views = {name: view for name, view in views.items() if not _is_side_sheet(view, beside)}
    views = _known_to_model(views, codecs) if codecs else views
    orient(views, beside, {name: codec.columns for name, codec in codecs.items()})

    facts = Facts(views, label_table, targets, group_table, group_column)
    _leave_out(views, facts.columns)
    tables = {name: _as_table(view, codecs.get(name)) for name, view in views.items()}
    X = Views(tables, link, fold=fold, counts=counts)
    y, task = facts.labels(X, link, fold, task, unlabeled)
    found = Inputs(X, views, y, facts.groups(X, link, fold), task)
    for view in views.values():
        view.values = None  # X has its own copy of a frame's numbers
    return _without_empty_samples(found)


class _Reader:
    """Opens files with their own options, and remembers the names by which options may address them."""

    def __init__(self, link: Link | None, options: Mapping[str, Any]) -> None:
        self.link, self.options = link, options
        self.names: dict[str, None] = {}

    def _options(self, given: Mapping[str, Any], name: str | None, file: str, part: str) -> ReadOptions:
        names = [each for each in (name and part and f"{name}_{part}", name, part, file) if each]
        self.names |= dict.fromkeys(names)
        return options_for(names, given)

    def views(self, files: Locations, text: set[str]) -> dict[str, Source]:
        located: list[tuple[str | None, Path, str | None]]
        if isinstance(files, Mapping):
            located = [(str(name), *split_location(place)[1:]) for name, place in files.items()]
        else:
            located = list(map(split_location, [files] if isinstance(files, str | os.PathLike) else files))
        if not located:
            raise InputError("There are no views. Name at least one table.")
        views: dict[str, Source] = {}
        for name, path, part in located:
            options_of = partial(self._options, self.options, name, stem(path))
            sources = read_sources(path, part, options_of, self.link, text - {""})
            for source in sources:
                view = (
                    f"{name}_{source.part}"
                    if name and len(sources) > 1
                    else name or source.part or stem(path)
                )
                if view in views:
                    raise InputError(
                        f'{views[view].origin} and {source.origin} would both be the view "{view}". '
                        "Name them apart, as NAME=PATH."
                    )
                views[view] = source
        return views

    def table(self, role: str, location: Location | None) -> Source | None:
        """Read the table of labels or of groups, with every cell as text."""
        if location is None:
            return None
        _, path, part = split_location(location)
        # "Samples are in columns" is said of the views, unless it names this file.
        turned = self.options.get("transpose")
        named = {key: value for key, value in turned.items() if key} if isinstance(turned, Mapping) else None
        options_of = partial(self._options, {**self.options, "transpose": named}, role, stem(path))
        source, *others = read_sources(path, part, options_of, self.link, None)
        if others and source.target is None:
            parts = some((each.part for each in (source, *others)), 8)
            raise InputError(
                f"{path} has several parts: {parts}. Name the one with the {role}, as {path}:PART."
            )
        if source.options.transpose:
            transpose(source)
        return source

    def check_names(self) -> None:
        for option, value in self.options.items():
            for name in value if isinstance(value, Mapping) else ():
                if name is not None and name not in self.names:
                    raise InputError(
                        f'--{option.replace("_", "-")} names "{name}", but the tables are '
                        f"{some(self.names, 20)}."
                    )


def _is_side_sheet(view: Source, beside: list[Source]) -> bool:
    """Whether a view is the very sheet of labels or groups, with no other column in it."""
    return (
        view.part is not None and view.values.shape[1] == 1 and any(view.origin == s.origin for s in beside)
    )


def _known_to_model(views: dict[str, Source], codecs: Mapping[str, Codec]) -> dict[str, Source]:
    known = {name: view for name, view in views.items() if name in codecs}
    for name, view in views.items():
        if name not in known and (view.part is None or not known):
            raise InputError(
                f'{view.origin} would be the view "{name}", but the model\'s views are {some(codecs, 20)}.\n'
                f"Say which it is, as in {next(iter(codecs))}={view.origin}."
            )
        if name not in known:
            notice(f"Left out {view.origin}: the model has no such view.")
    return known


def _leave_out(views: Mapping[str, Source], reserved: Mapping[str, str]) -> None:
    """Remove the columns that the user drops, and those that hold the target or the groups."""
    names = {name: set(() if view.columns is None else view.columns) for name, view in views.items()}
    asked = {column for view in views.values() for column in view.options.drop}
    if unknown := asked.difference(*names.values()):
        raise InputError(f"--drop names {some(sorted(unknown))}, but no table has such a column.")
    for name, view in views.items():
        held = [column for column in reserved if column in names[name]]
        for column in held:
            notice(f'{view.origin}: "{column}" is the {reserved[column]}, so it is left out of the features.')
        if view.columns is not None:
            view.keep_columns(~view.columns.isin([*held, *view.options.drop]))


def _as_table(view: Source, codec: Codec | None) -> Table:
    kinds = None if codec is None else _learnt_kinds(view, codec)
    if view.columns is not None and view.columns.has_duplicates:
        repeated = view.columns[view.columns.duplicated()].unique()
        notice(f"{view.origin}: the repeated column names {some(repeated)} were numbered .1, .2 and so on.")
        view.columns = _numbered(view.columns)
    ids = None if view.ids is None else view.ids.rename("id")
    if isinstance(view.values, pd.DataFrame):
        # Row numbers stand in for the ids of a table that has none, so that it is never paired unasked.
        table = as_table(typed_frame(view, kinds), view.origin)
        table = replace(table, ids=pd.RangeIndex(len(table)) if ids is None else ids)
    else:
        columns = pd.RangeIndex(view.values.shape[1]) if view.columns is None else view.columns
        table = Table(view.values, columns, ids=ids, origin=view.origin, rows=view.rows)
    if not table.width:
        raise InputError(
            f"{view.origin} has no column to learn from. Check it with viewfold inspect, or leave it out."
        )
    return table


def _numbered(columns: pd.Index) -> pd.Index:
    while columns.has_duplicates:
        repeats = pd.Series(columns).groupby(np.asarray(columns)).cumcount()
        columns = pd.Index([f"{name}.{n}" if n else name for name, n in zip(columns, repeats, strict=True)])
    return columns


def _learnt_kinds(view: Source, codec: Codec) -> dict[str, str]:
    """The type of each of the file's columns. One that the model ignores is text, which cannot be wrong."""
    numeric = {codec.columns[position] for position in codec.numeric}
    if view.columns is None or not codec.named:
        names = map(str, range(view.values.shape[1]) if view.columns is None else view.columns)
        return {name: "numeric" if str(at) in numeric else "categorical" for at, name in enumerate(names)}
    columns = _numbered(view.columns)
    extra = ~columns.isin(codec.columns)
    # If a column is lacking, the extra ones stay for the model's error, since one may be it under a new name.
    if extra.any() and {codec.columns[position] for position in codec.owners} <= set(columns):
        notice(f"{view.origin}: left out {some(columns[extra], 5)}, which the model does not use.")
        view.keep_columns(~extra)
    return {name: "numeric" if name in numeric else "categorical" for name in columns}


def _without_empty_samples(inputs: Inputs) -> Inputs:
    empty = ~inputs.X.present.any(axis=1)
    if empty.all():
        raise InputError(
            f"There is no value in {', '.join(view.origin for view in inputs.sources.values())}."
        )
    if not empty.any():
        return inputs
    notice(f"Left out {empty.sum()} sample(s) with no value in any table: {some(inputs.X.ids[empty])}.")
    y, groups = (None if values is None else values[~empty] for values in (inputs.y, inputs.groups))
    return replace(inputs, X=inputs.X[~empty], y=y, groups=groups)
