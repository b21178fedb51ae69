"""Cutting a neighbourhood graph along its leading eigenvectors, and choosing into how many parts."""

import warnings

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from viewfold.tasks.graph import neighbour_graph, unit_rows

N_NEIGHBOURS = 13
BACKGROUND = 0.01
"""The weight of faint links between all points, by which the graph's islands join their likeliest kin."""
MARGIN = 0.9
"""Uneven clusters must make the cut cheaper than this share of what even ones cost."""
LOPSIDED, FAINT = 3, 0.8
"""A cut is suspect if a cluster is this many times its share, and it explains this part of k-means'."""
NEARLY_FREE = 0.05
"""Clusters that lose no more than this share of their links run between islands, not through one."""
LEAST_BLUR = 0.02
"""Added to every cut's blur, so that a few flawless clusters do not beat more that are nearly so."""
MOST_CHOSEN = 40
"""The most clusters that are considered when their number is not given."""


class Spectrum:
    """The neighbourhood graph of some points, and the leading eigenpairs of its normalised weights.

    `shares` are those of the views that each sample has. Points that were filled in lie closer together
    than the truth, and would otherwise be each other's neighbours and form clusters of their own.
    """

    def __init__(
        self, points: np.ndarray, shares: np.ndarray, n_pairs: int, rng: np.random.Generator
    ) -> None:
        n, self.points, self.seed = len(points), points, int(rng.integers(2**31))
        self.graph = neighbour_graph(points, min(N_NEIGHBOURS, max(2, n // 6)), 1 - shares)
        self.degrees = self.graph.sum(axis=1) + 1e-9
        faint = np.hstack([unit_rows(points), np.ones((n, 1))]) * np.sqrt(
            BACKGROUND * self.degrees.mean() / n
        )
        scale = (self.degrees + faint @ faint.sum(axis=0))[:, None] ** -0.5

        def multiply(x: np.ndarray) -> np.ndarray:
            x = scale * x.reshape(n, -1)
            return scale * (self.graph @ x + faint @ (faint.T @ x))

        if n <= max(300, 4 * n_pairs):
            values, vectors = np.linalg.eigh(multiply(np.eye(n)))
        else:
            operator = LinearOperator((n, n), multiply, dtype=float)
            values, vectors = eigsh(operator, n_pairs, which="LA", tol=1e-5, v0=rng.standard_normal(n))
        self.values, self.vectors = values[::-1][:n_pairs], vectors[:, ::-1][:, :n_pairs]

    def _pivoted(self, k: int) -> np.ndarray:
        """Assign points to the `k` that pivoted QR finds most unlike, which takes no iteration."""
        vectors = self.vectors[:, :k]
        left, _, right = np.linalg.svd(vectors[linalg.qr(vectors.T, mode="r", pivoting=True)[1][:k]].T)
        return np.abs(vectors @ (left @ right)).argmax(axis=1)

    def _cost(self, labels: np.ndarray, k: int) -> float:
        """Give the normalised cut: the share of each cluster's links that leave it, summed."""
        members = np.eye(k)[labels]
        inside = (members * (self.graph @ members)).sum(axis=0)
        return float(k - (inside / (self.degrees @ members).clip(1e-12)).sum())

    def cut(self, k: int) -> np.ndarray:
        """Give each point one of `k` clusters: the cheapest cut among k-means' and three spectral ones.

        k-means favours clusters of like size, on the points and on eigenvectors' rows of unit length.
        The other two roundings let small ones be.
        """
        vectors = self.vectors[:, :k]
        spaces = unit_rows(vectors), vectors / self.degrees[:, None] ** 0.5, self.points
        even, uneven, plain = (self._means(x, k) for x in spaces)
        found = [even, uneven, self._pivoted(k), plain]
        costs = np.array([self._cost(labels, k) for labels in found])
        labels = found[(costs * [MARGIN, 1, 1, MARGIN]).round(9).argmin()]
        # Among many small islands, such as repeated measurements, the cheapest cut takes off a few and
        # leaves one lump. Distances still say which belong together. A lump that is one cluster stays.
        is_lumpy = np.bincount(labels).max() * k > LOPSIDED * len(labels)
        is_faint = self._explained(labels, k) < FAINT * self._explained(plain, k)
        return plain if is_lumpy and is_faint and costs[-1] < NEARLY_FREE * k else labels

    def _means(self, x: np.ndarray, k: int) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # of repeated points
            return KMeans(k, n_init=5, random_state=self.seed).fit_predict(x)

    def _explained(self, labels: np.ndarray, k: int) -> float:
        """Give the points' sum of squares between clusters."""
        members = np.eye(k)[labels]
        sums = members.T @ (self.points - self.points.mean(axis=0))
        return float((sums**2).sum(axis=1) @ (1 / members.sum(axis=0).clip(1)))

    def natural_count(self) -> int:
        """Choose the k whose eigenvectors gather most tightly into k rays, for the information in k."""
        counts = range(2, min(len(self.values), len(self.degrees) // 4) + 1)
        blurs = []
        for k in counts:
            rays, labels = unit_rows(self.vectors[:, :k]), self._pivoted(k)
            sums = np.eye(k)[labels].T @ rays
            blurs.append((1 + LEAST_BLUR - np.linalg.norm(sums, axis=1).sum() / len(rays)) / np.log(k))
        return counts[int(np.argmin(blurs))] if blurs else 1


def share_out(spectra: list[Spectrum], n_clusters: int) -> np.ndarray:
    """Give each graph one cluster, and the others to the cheapest cuts: the largest further eigenvalues."""
    owners = np.concatenate([np.full(len(s.values) - 1, i) for i, s in enumerate(spectra)])
    order = np.argsort(-np.concatenate([s.values[1:] for s in spectra]), kind="stable")
    return 1 + np.bincount(owners[order[: n_clusters - len(spectra)]], minlength=len(spectra))
