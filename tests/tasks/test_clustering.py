import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as agreement

import viewfold as vf
from viewfold.errors import InputError, ViewfoldWarning
from viewfold.tasks import clustering
from viewfold.tasks.graph import neighbour_graph
from viewfold.tasks.unsupervised import space


def clusterer(n_clusters=None, **options):
    return vf.MultiViewClustering(n_clusters, **{"max_epochs": 1, "random_state": 0} | options)


def blobs(sizes, widths=(5, 8, 6), seed=0, absent=0.3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = [3 * np.random.default_rng(width).normal(size=(len(sizes), width)) for width in widths]
    tables = {f"v{i}": c[y] + rng.normal(size=c[y].shape) for i, c in enumerate(centres)}
    return vf.data.hide_views(vf.Views(tables), absent, rng), y


def test_clusters_follow_the_values_not_the_absent_views_and_new_samples_join_them():
    (X, y), (new, y_new) = blobs([100] * 4), blobs([20] * 4, seed=1, absent=0.9)
    model = clusterer(4)
    labels = model.fit_predict(X)
    assert agreement([*y, *y_new], [*labels, *model.predict(new)]) > 0.95
    np.testing.assert_array_equal(model.predict(X), labels)
    assert model.transform(new).shape == (80, 32)


@pytest.mark.parametrize("sizes", [[60] * 2, [50] * 6, [300, 60, 20]])
def test_the_number_of_clusters_is_found_and_they_are_numbered_by_size(sizes):
    X, y = blobs(sizes)
    model = clusterer().fit(X)
    assert model.n_clusters_ == len(sizes)
    assert agreement(y, model.labels_) > 0.93
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


def test_a_hundred_clusters_are_told_apart():
    X, y = blobs([15] * 100, (12, 14), absent=0)
    assert agreement(y, clusterer(100).fit_predict(X)) > 0.95


def test_clusters_need_not_be_round():
    x, y = make_moons(400, noise=0.05, random_state=0)
    assert agreement(y, clusterer(2).fit_predict(x)) > 0.95


def test_samples_outside_the_graph_are_placed_as_well(monkeypatch):
    monkeypatch.setattr(clustering, "GRAPH_SAMPLES", 200)
    X, y = blobs([1000] * 3)
    assert agreement(y, clusterer(3, max_samples=1000).fit_predict(X)) > 0.95


def test_no_cluster_spans_views_that_nothing_links():
    (a, y_a), (b, y_b) = blobs([40] * 2, [5], absent=0), blobs([30] * 4, [8], absent=0)
    X = vf.Views({"a": a["v0"], "b": b["v0"]}, link="none")
    for n_clusters in (6, None):
        assert agreement([*y_a, *(2 + y_b)], clusterer(n_clusters).fit_predict(X)) > 0.95
    labels = clusterer(3).fit_predict(X)
    assert not set(labels[:80]) & set(labels[80:])
    with pytest.raises(InputError, match=r"no cluster can span two: a \| b"):
        clusterer(1).fit(X)


def test_a_small_view_is_heard_beside_a_wide_view_of_noise():
    X, y = blobs([50] * 3, [10], absent=0)
    noise = np.random.default_rng(0).normal(size=(150, 5000))
    assert agreement(y, clusterer(3).fit_predict({"small": X["v0"].to_numpy(), "noise": noise})) > 0.95


def test_sparse_counts_categories_and_empty_cells_are_clustered():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    terms = sparse.csr_array(rng.poisson((rng.random((3, 2000)) < 0.05)[y] * 0.5))
    clinic = pd.DataFrame({"site": np.array(list("abc"))[y], "age": 10 * y + rng.normal(size=120)})
    X = vf.Views({"terms": terms, "clinic": clinic.mask(rng.random((120, 2)) < 0.1)}, link="position")
    assert agreement(y, clusterer(3).fit_predict(X)) > 0.95


@pytest.mark.parametrize(("size", "widths"), [(4, (6, 8)), (20, (6, 1))])
def test_a_handful_of_rows_and_a_view_of_one_column_are_enough(size, widths):
    X, y = blobs([size] * 2, widths, absent=0)
    assert agreement(y, clusterer(2).fit_predict(X)) == 1


def test_a_view_of_two_rows_does_no_harm():
    X, y = blobs([250] * 2, absent=0)
    kept = np.ones((500, 3), bool)
    kept[2:, 2] = False
    assert agreement(y, clusterer(2).fit_predict(vf.data.hiding.keep_views(X, kept))) > 0.98


def test_more_clusters_than_the_samples_allow_are_not_pretended():
    x = np.eye(2).repeat(10, axis=0)
    with pytest.warns(ViewfoldWarning, match="Only 2 of the 5"):
        assert set(clusterer(5).fit_predict(x)) == {0, 1}
    assert clusterer().fit(np.ones((20, 2))).n_clusters_ == 1
    with pytest.raises(InputError, match="Ask for fewer"):
        clusterer(21).fit(x)


def test_many_small_islands_gather_into_their_clusters():
    X, y = blobs([20] * 6, [12], absent=0)
    repeats = X["v0"].to_numpy().repeat(15, axis=0) + np.random.default_rng(0).normal(0, 0.05, (1800, 12))
    assert agreement(y.repeat(15), clusterer(6).fit_predict(repeats)) > 0.9


def test_one_large_cluster_beside_rare_ones_is_not_taken_for_a_lump_of_islands():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(5), [1500, 25, 25, 25, 25])
    z = 2 * rng.normal(size=(5, 10))[y] + rng.normal(size=(1600, 10))
    X = {name: z @ rng.normal(size=(10, 30)) + rng.normal(size=(1600, 30)) for name in "ab"}
    assert agreement(y, clusterer(5).fit_predict(X)) > 0.9


def test_the_noise_in_wide_views_of_few_rows_is_left_out(monkeypatch):
    def mean_agreement():
        scores = []
        for rng in map(np.random.default_rng, range(3)):
            y = np.arange(90) % 3
            tables = {name: 0.22 * rng.normal(size=(3, 400))[y] + rng.normal(size=(90, 400)) for name in "ab"}
            scores.append(
                agreement(y, clusterer(3).fit_predict(vf.data.hide_views(vf.Views(tables), 0.3, rng)))
            )
        return np.mean(scores)

    found = mean_agreement()
    monkeypatch.setattr(space, "RANKS_BY_ROWS", ((0, 1), (128, 128)))
    assert found > mean_agreement() + 0.05


def test_points_that_were_filled_in_lean_on_the_sure_ones():
    x, doubts = np.random.default_rng(0).normal(size=(400, 12)), np.repeat([0, 0.7], 200)
    x[200:] *= 0.6  # a guess shrinks towards the mean
    plain, wary = (neighbour_graph(x, 10, given)[200:] for given in (None, doubts))
    assert wary[:, :200].sum() / wary.sum() > plain[:, :200].sum() / plain.sum() + 0.2
