"""Score the imputer or the clustering beside scikit-learn, and with each of its parts taken away.

python benchmarks/unsupervised.py impute DATA_FOLDER handwritten scene15 --seeds 3
"""

import argparse
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import protocols
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize, scale

import viewfold as vf
from viewfold.tasks.unsupervised import factors
from viewfold.tasks.unsupervised.spectral import Spectrum

FIRST_SEED = 200
"""The defaults were chosen on seeds below this."""
STAND_INS = {
    "linear alone": [0, 0, 0],
    "kernel alone": [1, 1, 1],
    "no linear": [1, 1, 2],
    "no kernel": [0, 0, 2],
    "no network": [0, 1, 1],
}
"""Which of the imputer's experts answers in the place of each."""


class Dissected(vf.MultiViewImputer):
    """An imputer that can do without some experts, and weigh the rest again, without another fit."""

    experts = (0, 1, 2)

    def _answers(self, data):
        return [x[list(self.experts)] for x in super()._answers(data)]

    def _calibrate(self, *evidence):
        self.evidence = evidence
        super()._calibrate(*evidence)

    def using(self, experts):
        self.experts, (views, data, quizzes) = experts, self.evidence
        super()._calibrate(
            views, data, [q._replace(answers=[x[experts] for x in q.answers]) for q in quizzes]
        )
        return self


def side_by_side(tables):
    """Standardise, fill with means and join, with the same total variance for each view."""
    return np.hstack([np.nan_to_num(scale(x.astype(float))) / x.shape[1] ** 0.5 for x in tables])


def ridge_guesses(trial):
    train, test = protocols.arrays(trial.train), protocols.arrays(trial.test)
    guesses, n = {}, len(trial.train)
    for name, target in train.items():
        x = side_by_side(np.vstack([train[other], test[other]]) for other in train if other != name)
        known = trial.train.samples[name]
        ridge = RidgeCV(np.logspace(-2, 3, 11)).fit(x[known], scale(target[known].astype(float)))
        guesses[name] = ridge.predict(x[n:]) * target[known].std(axis=0) + target[known].mean(axis=0)
    return guesses


def impute(X, y, rng):
    trial = protocols.missing(X, y, rng)
    truth, absent = protocols.arrays(trial.complete), dict(zip(X.names, ~trial.test.present.T, strict=True))
    deviations = {name: np.nanstd(x, axis=0) for name, x in protocols.arrays(X).items()}

    def rmse(guesses):
        errors = ((np.asarray(guesses[n]) - x)[absent[n]] / deviations[n] for n, x in truth.items())
        return np.mean([np.sqrt(np.mean(e[np.isfinite(e)] ** 2)) for e in errors])

    model = Dissected(random_state=0).fit(trial.train)
    row = {"ridge": rmse(ridge_guesses(trial)), "viewfold": rmse(model.transform(trial.test))}
    low, high = map(protocols.arrays, model.interval(trial.test))
    alone = trial.test.present.sum(axis=1) == 1
    for label, kind in {"covered, one view": alone, "covered, several": ~alone}.items():
        inside = [((low[n] <= x) & (x <= high[n]))[absent[n] & kind].ravel() for n, x in truth.items()]
        row[label] = np.concatenate(inside).mean()
    row |= {label: rmse(model.using(experts).transform(trial.test)) for label, experts in STAND_INS.items()}
    plain = vf.MultiViewImputer(transport_weight=0, random_state=0).fit(trial.train)
    return row | {"no transport": rmse(plain.transform(trial.test))}


def cluster(X, y, rng):
    seen, k = protocols.incomplete(X, y, rng).train, len(set(y))
    x = normalize(side_by_side(protocols.arrays(seen).values()))
    model = vf.MultiViewClustering(k, random_state=0).fit(seen)
    embedding = normalize(scale(model.transform(seen), with_std=False))
    found = {
        "k-means": KMeans(k, n_init=10, random_state=0).fit_predict(x),
        "spectral": SpectralClustering(k, affinity="nearest_neighbors", random_state=0).fit_predict(x),
        "viewfold": model.labels_,
        "network instead": Spectrum(embedding, seen.present.mean(axis=1), k, rng).cut(k),
    }
    with patch.object(factors, "N_KERNEL_FEATURES", 0):
        found["no kernel"] = vf.MultiViewClustering(k, max_epochs=1, random_state=0).fit_predict(seen)
    counts = {label: pd.crosstab(y, labels).to_numpy() for label, labels in found.items()}
    errors = {name: 100 - 100 * c[linear_sum_assignment(-c)].sum() / len(y) for name, c in counts.items()}
    chosen = vf.MultiViewClustering(max_epochs=1, random_state=0).fit(seen).n_clusters_
    return errors | {"classes": k, "clusters chosen": chosen}


def main():
    tasks = {"impute": impute, "cluster": cluster}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of constant columns, and of the baselines' graphs
    for name in args.names:
        rngs = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + args.seeds))
        rows = [tasks[args.task](*protocols.load(args.folder / f"{name}.npz", rng), rng) for rng in rngs]
        print(name, *(f"{k} {v:.3f}" for k, v in pd.DataFrame(rows).mean().items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
