"""Cheap models of one source each, fitted once without each fold and once on everything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from viewfold.state import Saved
from viewfold.tasks.lens import Lens
from viewfold.tasks.supervised.ridge import ALL, N_FOLDS, Ridge, SpectralRidge, TallRidge, discriminants

PENALTIES = (0.0008, 0.004, 0.02, 0.1, 0.5, 2.5, 12.0, 60.0)
TAIL = 4.0
"""Log-likelihood ratios beyond this grow only logarithmically, so that no one expert has a veto."""
IMAGINED = 30.0
"""How many labels it takes to judge an expert's strength by its held-out scores."""
TRUST = 20.0
"""How many labels a class needs before its held-out scores count as much as the assumed shape."""
NESTED_FOLD = 128
"""Up to this many rows a fold, links are learnt on nested scores, whose cost is cubic."""
PSEUDO_WEIGHT, PSEUDO_PENALTY, PSEUDO_SHRINKAGE = 0.2, 0.05, 0.2
"""A pseudo-labelled row's weight, and the regularisers of experts that learn from such rows."""


@dataclass
class Expert(Saved):
    """A linear map from a source's features to evidence.

    Attributes
    ----------
    kind
        ``"linear"``, ``"kernel"``, ``"steps"``, ``"graph linear"`` or ``"graph kernel"``.
    coefficients
        Of shape (fits, features, outputs); the last fit is to all rows.
    n_rows
        How many rows it learnt from.
    seen
        For classes, of shape (fits, classes): those that the fit had rows of. None for numbers.
    """

    source: int
    kind: str
    coefficients: np.ndarray
    n_rows: int
    seen: np.ndarray | None = None

    @property
    def basis(self) -> str:
        """The features that it takes."""
        return self.kind.removeprefix("graph ")

    @property
    def support(self) -> float:
        """A factor on its prior weight: near 0 after a row or two, near 1 after dozens."""
        return self.n_rows**2 / (self.n_rows**2 + 100)

    def __call__(self, features: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """Give centred predictions, or log-likelihood ratios; with `folds`, each row's held-out ones.

        A ratio holds no class prior, so a class's share among the samples that have a view says
        nothing, and it is 0 for a class that the source never showed.
        """
        scores = _apply(self.coefficients, features, folds)
        if self.seen is None:
            return scores
        seen = self.seen[[-1] if folds is None else folds]
        ratios = log_softmax(np.where(seen, scores, -1e30), axis=1) + np.log(
            seen.sum(axis=1, keepdims=True).clip(1)
        )
        return np.where(seen, TAIL * np.arcsinh(ratios / TAIL), 0)

    def final(self) -> "Expert":
        """Keep only the fit to all rows."""
        seen = None if self.seen is None else self.seen[[ALL]]
        return Expert(self.source, self.kind, self.coefficients[[ALL]].astype(np.float32), self.n_rows, seen)


def _apply(coefficients: np.ndarray, features: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
    if folds is None:
        return features @ coefficients[-1]
    scores = np.zeros((len(features), coefficients.shape[2]), features.dtype)
    for fold in range(N_FOLDS):
        scores[folds == fold] = features[folds == fold] @ coefficients[fold]
    return scores


def _ridge(
    lens: Lens, basis: str, x: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, Ridge]:
    features = lens(x.astype(np.float32), basis)
    is_tall = len(x) > max(N_FOLDS * NESTED_FOLD, 2 * features.shape[1])
    root = lens.penalty_root() if basis == "kernel" else None
    return features, (TallRidge if is_tall else SpectralRidge)(features, weights, folds, root)


def number_experts(
    source: int, lens: Lens, x: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> Iterator[Expert]:
    """Fit a ridge on each basis to a source's labelled rows, with a penalty for each target."""
    for kind in lens.bases:
        ridge = _ridge(lens, kind, x, weights, folds)[1]
        fits = [ridge.fit(y, ridge.best_penalty(y, PENALTIES)) for y in targets.T[:, :, None]]
        yield Expert(source, kind, np.concatenate(fits, axis=2), len(x))


def class_experts(
    source: int, lens: Lens, x: np.ndarray, masses: np.ndarray, folds: np.ndarray
) -> Iterator[Expert]:
    """Fit a ridge on each basis to a source's labelled rows; `masses` has each one's weight in its class."""
    sizes = np.stack([(folds != fold) @ masses for fold in range(ALL + 1)])
    centred = (masses > 0) - _shares(sizes)[ALL]
    for basis in lens.bases:
        features, ridge = _ridge(lens, basis, x, masses.sum(axis=1), folds)
        penalty = ridge.best_penalty(centred, PENALTIES)
        fits = ridge.fit(centred, penalty)
        if isinstance(ridge, SpectralRidge) and np.bincount(folds).max() <= NESTED_FOLD:
            scores = ridge.nested(centred, penalty)
        else:
            scores = _apply(fits, features, folds)
        yield Expert(source, basis, _linked(fits, scores, masses, folds, sizes), len(x), sizes > 1e-3)


def graph_experts(
    source: int, lens: Lens, x: np.ndarray, masses: np.ndarray, folds: np.ndarray, guesses: np.ndarray
) -> Iterator[Expert]:
    """Fit a linear discriminant and a kernel ridge to pseudo-labels of shape (folds + 1, rows, classes)."""
    labelled = masses.sum(axis=1) > 0
    weights = np.where(labelled, masses.sum(axis=1), PSEUDO_WEIGHT)
    sizes = np.stack([(weights * (folds != fold)) @ y for fold, y in enumerate(guesses)])
    seen, judged = sizes > 1e-3, (masses[labelled], folds[labelled])

    features = lens(x, "linear")
    fits = discriminants(features[:, :-1], guesses, weights, folds, PSEUDO_SHRINKAGE + x.shape[1] / len(x))
    yield Expert(source, "graph linear", _tempered(fits, features[labelled], *judged, seen), len(x), seen)

    features, ridge = _ridge(lens, "kernel", x, weights, folds)
    fits = ridge.fit(guesses - _shares(sizes)[:, None].astype(np.float32), PSEUDO_PENALTY)
    scores = _apply(fits, features[labelled], folds[labelled])
    # These scores have seen every other fold's labels, so a fold's link may take only a scale from them.
    trusts = [1e6] * ALL + [TRUST]
    yield Expert(source, "graph kernel", _linked(fits, scores, *judged, sizes, trusts), len(x), seen)


def _shares(sizes: np.ndarray) -> np.ndarray:
    return sizes / sizes.sum(axis=1, keepdims=True).clip(1e-12)


def _tempered(
    fits: np.ndarray, features: np.ndarray, masses: np.ndarray, folds: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Scale each fit by the factor under which the other folds' held-out labels are likeliest."""
    factors, floor = np.geomspace(0.02, 2, 8), 0.02 / masses.shape[1]
    scores = np.where(seen[folds], _apply(fits, features, folds), -1e30)
    likelihoods = np.stack(
        [(np.log(softmax(f * scores, axis=1) + floor) * masses).sum(axis=1) for f in factors]
    )
    prior = -(np.log(factors / 0.3) ** 2)
    picks = [np.argmax(likelihoods @ (folds != fold) + prior) for fold in range(ALL + 1)]
    return fits * factors[picks, None, None]


def _linked(
    fits: np.ndarray,
    scores: np.ndarray,
    masses: np.ndarray,
    folds: np.ndarray,
    sizes: np.ndarray,
    trusts: Sequence[float] = (TRUST,) * (ALL + 1),
) -> np.ndarray:
    """Make each ridge fit give log-likelihoods, by a link learnt on the other folds' held-out scores."""
    scores = np.broadcast_to(scores, (len(fits), *masses.shape))
    for fold, (fit, shares) in enumerate(zip(fits, _shares(sizes), strict=True)):
        link = _gaussian_link(scores[fold, folds != fold], masses[folds != fold], shares, trusts[fold])
        fit[:] = fit @ link[:-1].astype(np.float32)
        fit[-1] += link[-1]
    return fits


def _gaussian_link(scores: np.ndarray, masses: np.ndarray, shares: np.ndarray, trust: float) -> np.ndarray:
    """Map ridge scores to class log-likelihoods, taking held-out scores to be Gaussian in each class.

    With few labels the class means shrink to multiples of the targets and the covariance to a
    sphere, which leaves the scores as they are but for a scale.
    """
    n_classes, sizes, weights = len(shares), masses.sum(axis=0), masses.sum(axis=1)
    ideal = np.eye(n_classes) - shares
    if len(scores) < 4:  # nothing to judge by: take the scores at a modest face value
        return np.vstack([3 * np.eye(n_classes), np.zeros(n_classes)])
    sums, targets = masses.T @ scores, sizes @ (ideal**2).sum(axis=1)
    spread = weights @ (scores**2).sum(axis=1)
    # Imagined rows that agree with the scores keep a few unlucky labels from silencing the expert.
    imagined = IMAGINED**2 / (IMAGINED + sizes.sum())
    agreeing = imagined * np.sqrt(spread * targets) / max(sizes.sum(), 1)
    slope = (max((sums * ideal).sum(), 0) + 0.5 * agreeing) / (targets + imagined * 0.5)
    assumed = trust**2 / (sizes + 1)[:, None]
    means = (sums + assumed * slope * ideal) / (sizes[:, None] + assumed)
    residuals = (scores - means[masses.argmax(axis=1)]) * np.sqrt(weights)[:, None]
    covariance = residuals.T @ residuals / max(sizes.sum(), 1e-12)
    sphere = (np.trace(covariance) + 0.02 * slope**2) / n_classes + 1e-12
    doubt = 1 / (1 + (sizes.mean() / trust) ** 2)
    slopes = np.linalg.solve((1 - doubt) * covariance + (doubt + 0.1) * sphere * np.eye(n_classes), means.T)
    return 0.5 * np.vstack([slopes, -0.5 * (means.T * slopes).sum(axis=0)])
