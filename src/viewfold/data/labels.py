"""The rules on labels, targets, sample weights and groups."""

import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd

from viewfold.data.columns import plain_cell
from viewfold.data.linking import as_text, folded
from viewfold.errors import InputError, some

Task = Literal["classify", "regress", "embed"]
_FEW_CLASSES = 10


def _cells(y: Any) -> np.ndarray:
    """Give labels as an array in which text is stripped and an empty cell is None."""
    cells = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if cells.dtype.kind not in "OUS":
        return cells
    if cells.dtype.kind == "U":  # NumPy spells a NaN that it stores among text
        cells = np.where(cells == "nan", "", cells)
    return np.fromiter(map(plain_cell, cells.ravel().tolist()), object).reshape(cells.shape)


def is_labelled(y: Any) -> np.ndarray:
    """Mark the samples with a label (or any of several targets): not NaN, None or an empty cell."""
    known = pd.notna(_cells(y))
    return known.any(axis=1) if known.ndim == 2 else known


def tidy_labels(y: Any, unlabeled: Any = "auto") -> tuple[np.ndarray, np.ndarray]:
    """Give the mask of labelled samples, and their labels in the narrowest type that holds them."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    cells = _cells(y)
    if cells.ndim == 2 and cells.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; it is read as one."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise InputError(f"y should be a 1d array of labels, one a sample, but has shape {cells.shape}.")
    known = pd.notna(cells)
    if unlabeled is not None and unlabeled != "auto":
        spelt = pd.Series(cells[known]).map(as_text)
        known[known] = (spelt != as_text(unlabeled)).to_numpy(bool)
    labels = pd.Series(cells[known], dtype=cells.dtype).infer_objects().to_numpy()
    if labels.dtype.kind in "OMm":
        labels = np.array([as_text(label) for label in pd.Series(labels).tolist()], dtype=object)
    elif (
        labels.dtype.kind == "f"
        and not known.all()
        and ((labels == labels.round()) & (abs(labels) < 2**53)).all()
    ):
        labels = labels.astype(np.int64)  # they were floats only to make room for NaN
    return known, labels


def encode_classes(
    y: Any, unlabeled: Any = "auto", fold: bool | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Number the classes.

    Parameters
    ----------
    y
        A label a sample; NaN, None or an empty string where there is none.
    unlabeled
        One more value that means "no label", or None if there is none. With ``"auto"``, a -1 beside
        two or more classes that are not negative is an error, since it may mean either.
    fold
        Whether labels that differ only in letter case or leading zeros are one class. By default it
        is an error if that matters.

    Returns
    -------
    classes, codes
        The sorted classes, and each sample's position among them, or -1.
    """
    known, labels = tidy_labels(y, unlabeled)
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise InputError(
            "Unknown label type: the labels are continuous numbers, not classes.\n"
            "Predict them with MultiViewRegressor (--task regress)."
        )
    places, classes = pd.factorize(labels, sort=True)
    if classes.dtype.kind == "O" and fold is not False:
        keys = pd.Index(classes).map(folded)
        if keys.has_duplicates and fold is None:
            raise InputError(
                f"The labels {some(classes[keys.duplicated(keep=False)], 6)} differ only in letter case or "
                "leading zeros.\nPass fold=True (--fold) to merge them, "
                "or fold=False (--no-fold) to keep them apart."
            )
        places, classes = keys.factorize()[0][places], classes[~keys.duplicated()]
    spelt = [as_text(label) for label in classes.tolist()]
    if unlabeled == "auto" and len(spelt) > 2 and [text for text in spelt if text[0] == "-"] == ["-1"]:
        raise InputError(
            f"The labels are {some(spelt, 5)}, and -1 may be a class or mean that there is no label.\n"
            "Pass unlabeled=-1 (--unlabeled=-1) if it means no label, or unlabeled=None (--unlabeled=none) "
            "if it is a class."
        )
    if len(classes) < 2:
        found = f"only one class, {some(spelt)}" if spelt else "no labelled sample"
        raise InputError(f"The labels have {found}. Label samples of at least two classes.")
    codes = np.full(len(known), -1)
    codes[known] = places
    return classes, codes


def likely_task(y: pd.Series) -> Task:
    """Whole numbers are classes if they are few, or if they count up from 0 or 1 and each is used often."""
    values = y.dropna()
    if y.dtype.kind != "f":
        return "classify"
    distinct = np.unique(values)
    if (distinct % 1).any():
        return "regress"
    few = len(distinct) <= max(2, min(_FEW_CLASSES, len(values) / 2))
    numbered = (
        distinct[0] in (-1, 0, 1) and (np.diff(distinct) == 1).all() and len(values) >= 2 * len(distinct)
    )
    return "classify" if few or numbered else "regress"


def numeric_targets(y: Any) -> np.ndarray:
    """Give one or several numeric targets as floats in their own shape, with NaN where there is none."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    cells = _cells(y)
    known = pd.notna(cells)
    targets = np.full(cells.shape, np.nan)
    if cells.dtype.kind not in "Mmc":
        targets[known] = pd.to_numeric(cells[known], errors="coerce")
    odd = known & ~np.isfinite(targets)
    if odd.any():
        raise InputError(
            f'The target "{cells[odd][0]}" of sample {odd.nonzero()[0][0] + 1} is not a finite number.\n'
            "Correct it, or predict classes with MultiViewClassifier (--task classify)."
        )
    return targets


def sample_weights(sample_weight: Any, labelled: np.ndarray) -> np.ndarray:
    """Give a weight a sample, with a mean of 1 over the labelled ones and 0 for the others."""
    weights = np.ones(len(labelled)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    if weights.shape != labelled.shape:
        raise InputError(f"sample_weight has shape {weights.shape}; it needs one number a sample.")
    weights = np.where(labelled, weights, 0.0)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be a finite number, zero or more, for every labelled sample.")
    if not weights.any():
        raise InputError(
            "sample_weight is zero for every labelled sample; at least one weight must be above zero."
        )
    return weights / weights[weights > 0].mean()


def group_codes(groups: Any, n_samples: int) -> np.ndarray:
    """Number the groups; a sample without one is a group of its own."""
    if groups is None:
        return np.arange(n_samples)
    cells = _cells(groups)
    if cells.size != n_samples:
        raise InputError(
            f"groups has shape {cells.shape}; it needs one value for each of {n_samples} samples."
        )
    codes = pd.factorize(cells.ravel())[0]
    codes[codes < 0] = codes.max() + 1 + np.arange((codes < 0).sum())
    return codes
