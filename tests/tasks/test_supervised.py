"""The classifier and the regressor: what they learn, and how they take small, odd and lopsided data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model import Ridge as PlainRidge
from sklearn.utils.estimator_checks import check_estimator

import viewfold as vf
from viewfold.data import hide_views, unlink
from viewfold.data.folds import assign_folds
from viewfold.errors import DivergenceError, InputError
from viewfold.tasks.supervised.ridge import ALL, SpectralRidge, TallRidge


def classifier(**options):
    return vf.MultiViewClassifier(**{"random_state": 0, "max_epochs": 1} | options)


def regressor(**options):
    return vf.MultiViewRegressor(**{"random_state": 0, "max_epochs": 1} | options)


def blobs(y, seed=0, gap=1.2, widths=(6, 8)):
    """Views in which each class has a fixed centre, whatever the seed."""
    centres, rng = np.random.default_rng(99), np.random.default_rng(seed)
    return {
        f"v{view}": gap * centres.normal(size=(400, width))[y] + rng.normal(size=(len(y), width))
        for view, width in enumerate(widths)
    }


def hidden(views, name, rows):
    return views | {name: np.where(rows[:, None], np.nan, views[name])}


Y = np.arange(150) % 3


@given(st.integers(12, 40), st.integers(1, 50), st.integers(0, 99))
def test_ridge_without_a_fold_equals_a_refit(n_rows, width, seed):
    rng = np.random.default_rng(seed)
    x, y, weights = (
        rng.normal(size=(n_rows, width)),
        rng.normal(size=(n_rows, 2)),
        rng.uniform(0.5, 2, n_rows),
    )
    folds = rng.integers(-1, 3, n_rows)
    fits = [ridge(x, weights, folds).fit(y, 2.0) for ridge in (SpectralRidge, TallRidge)]
    for fold in (0, ALL):
        rest = folds != fold
        refit = PlainRidge(2.0, fit_intercept=False).fit(x[rest], y[rest], weights[rest])
        for found in fits:
            np.testing.assert_allclose(found[fold], refit.coef_.T, atol=2e-3)


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 15)), min_size=1, max_size=60))
def test_a_group_is_never_split_and_every_label_is_held_out_once(samples):
    strata, groups = np.array(samples).T
    folds = assign_folds(strata, groups, 10, np.random.default_rng(0))
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert (folds[strata >= 0] >= 0).all()


def test_unlinked_rows_beat_the_labels_alone():
    y = np.arange(600) % 4
    X = vf.Views(blobs(y, gap=0.55, widths=(30, 30)))
    loose, source = unlink(X, np.arange(600) < 12, 0)
    test = blobs(y, 1, gap=0.55, widths=(30, 30))
    with_rows = classifier().fit(loose, np.where(source < 12, y[source], np.nan)).score(test, y)
    assert with_rows > classifier().fit(X[:12], y[:12]).score(test, y) + 0.02


def test_labels_on_single_view_rows_serve_samples_with_both_views():
    X, source = unlink(vf.Views(blobs(Y)), np.zeros(150, bool), 0)
    model = classifier().fit(X, np.array(["ant", "bee", "cat"])[Y[source]])
    assert model.score(blobs(Y, 1), np.array(["ant", "bee", "cat"])[Y]) > 0.95


def test_links_carry_labels_to_a_view_that_has_none():
    labelled = np.arange(150) < 30
    model = classifier().fit(hidden(blobs(Y), "v1", labelled), np.where(labelled, Y, np.nan))
    assert model.score({"v1": blobs(Y, 1)["v1"]}, Y) > 0.85


def test_a_misleading_graph_loses_its_weight():
    def faces(seed):
        rng, y = np.random.default_rng(seed), np.arange(800) % 4
        light = 4 * np.random.default_rng(5).normal(size=(10, 40))[rng.integers(10, size=800)]
        return {"v0": light + blobs(y, seed, gap=0.45, widths=(40,))["v0"]}, y

    (train, y), (test, _) = faces(0), faces(1)
    plain = LogisticRegression(max_iter=1000).fit(train["v0"][:80], y[:80]).score(test["v0"], y)
    assert classifier().fit(train, np.where(np.arange(800) < 80, y, np.nan)).score(test, y) > plain - 0.02


def test_an_interaction_between_views_is_learnt():
    a, b = np.random.default_rng(0).normal(size=(2, 600, 2))
    y = a[:, 0] * b[:, 0] > 0
    assert classifier().fit([a[:400], b[:400]], y[:400]).score([a[400:], b[400:]], y[400:]) > 0.85


def test_probabilities_are_calibrated_for_views_that_training_never_lacked():
    y = np.arange(3000) % 3
    model = classifier().fit(blobs(y[:600], gap=0.5), y[:600])
    for test in (blobs(y, 1, gap=0.5), {"v0": blobs(y, 1, gap=0.5)["v0"]}):
        assert model.predict_proba(test).max(axis=1).mean() == pytest.approx(model.score(test, y), abs=0.05)


def test_held_out_predictions_do_not_know_random_labels():
    y, right = np.arange(300) % 2, []
    for seed in range(3):
        noise = np.split(np.random.default_rng(seed).normal(size=(300, 1040)), [40], axis=1)
        right.append(classifier().fit(noise, y).held_out_.predict().argmax(axis=1) == y)
    assert np.mean(right) < 0.55


def test_groups_keep_a_subject_out_of_its_own_held_out_fit():
    subjects = np.arange(300) % 60
    y, X = np.random.default_rng(0).integers(2, size=60)[subjects], blobs(subjects, gap=5)
    leaky, grouped = (classifier().fit(X, y, groups=g).held_out_ for g in (None, subjects))
    assert np.mean(leaky.predict().argmax(axis=1) == y) > 0.9
    assert np.mean(grouped.predict().argmax(axis=1) == y) < 0.7


def test_sample_weight_moves_the_decision_and_zero_removes_a_label():
    X = blobs(Y, gap=0.3)
    plain, heavy = (
        classifier().fit(X, Y, sample_weight=w).predict(X) for w in (None, np.where(Y == 0, 10, 1))
    )
    assert np.mean(heavy == 0) > np.mean(plain == 0) + 0.1
    ignored = np.arange(150) >= 140
    weighted = classifier().fit(X, np.where(ignored, 0, Y), sample_weight=~ignored).predict_proba(X)
    np.testing.assert_allclose(weighted, classifier().fit(X, np.where(ignored, np.nan, Y)).predict_proba(X))


def test_constant_and_empty_columns_do_not_matter_when_they_vary_later():
    train, test = blobs(Y), blobs(Y, 1)
    train["v0"][:, 0], train["v0"][:, 1], test["v0"][:, :2] = 7, np.nan, 1e6
    train["flat"], test["flat"] = np.ones((150, 2)), test["v0"][:, 2:4]
    assert classifier().fit(train, Y).score(test, Y) > 0.95


@pytest.mark.parametrize(("make", "method"), [(classifier, "predict_proba"), (regressor, "predict")])
def test_the_scale_and_offset_of_a_column_do_not_matter(make, method):
    X = blobs(Y, gap=0.5)
    X["v0"][:, 2] = np.exp(X["v0"][:, 2])
    moved = X | {"v0": X["v0"] * [1e6, 1, 1e6, 1, 1, 1] + [0, 1e9, 0, 0, 0, 0]}
    np.testing.assert_allclose(*(getattr(make().fit(x, Y), method)(x) for x in (X, moved)), atol=5e-3)


def test_a_small_view_is_learnt_beside_a_wide_noisy_one():
    train, test = (
        blobs(Y, s, widths=(10,)) | {"noise": np.random.default_rng(s).normal(size=(150, 5000))}
        for s in (0, 1)
    )
    assert classifier().fit(train, Y).score(test, Y) > 0.95


def test_term_counts_give_one_model_whether_sparse_or_dense():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.05, 0.4, size=(3, 3000))
    train, test = rng.poisson(rates[Y]), rng.poisson(rates[Y])
    models = [classifier().fit({"terms": form(train)}, Y) for form in (sparse.csr_array, np.asarray)]
    assert models[0].score({"terms": test}, Y) > 0.95
    np.testing.assert_allclose(
        *(m.predict_proba({"terms": sparse.csr_array(test)}) for m in models), atol=1e-3
    )


def test_a_wide_view_with_few_labels_is_as_sure_of_new_rows_as_it_should_be():
    rng = np.random.default_rng(0)
    rates = 0.03 + rng.gamma(0.02, 0.5, size=(4, 2000))
    y = rng.choice(4, 700, p=[0.5, 0.3, 0.1, 0.1])
    x = rng.poisson(rates[y])
    model = classifier().fit(x[:100], np.where(np.arange(100) < 30, y[:100], np.nan))
    assert model.score(x[100:], y[100:]) > model.predict_proba(x[100:]).max(axis=1).mean() - 0.05 > 0.8


def test_five_telling_columns_among_thousands_are_found():
    x, y = np.random.default_rng(0).normal(size=(700, 3000)), np.arange(700) % 2
    x[:, :5] += 1.5 * y[:, None]
    assert classifier().fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.9
    assert regressor().fit(x[:200], x[:200, 7]).score(x[200:], x[200:, 7]) > 0.8


def test_a_class_of_two_that_one_view_lacks_keeps_its_column():
    y = np.repeat([0, 1, 2], [50, 50, 2])
    model = classifier().fit(hidden(blobs(y, gap=2), "v0", y == 2), y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.mean(model.predict({"v1": blobs(Y, 1, gap=2)["v1"]})[Y == 2] == 2) > 0.5


def test_balanced_labels_do_not_force_a_rare_class_on_half_the_rows():
    y = np.concatenate([np.arange(20) % 2, np.arange(1000) % 20 == 0]).astype(int)
    X = blobs(y, gap=1.0)
    predicted = classifier().fit(X, np.where(np.arange(1020) < 20, y, np.nan)).predict(X)
    assert predicted[20:].mean() < 0.15
    assert predicted[y == 1].mean() > 0.8


def test_hundreds_of_classes():
    y = np.arange(600) % 200
    assert classifier().fit(blobs(y, gap=3), y).score(blobs(y, 1, gap=3), y) > 0.9


@pytest.mark.parametrize("n_rows", [8, 193])
@pytest.mark.parametrize(("make", "method"), [(classifier, "predict_proba"), (regressor, "predict")])
def test_a_row_s_output_does_not_depend_on_its_batch(make, method, n_rows):
    y = np.arange(n_rows) % 2
    X = hide_views(vf.Views(blobs(y, widths=(1, 4))), 0.3, 0)
    predict = getattr(make().fit(X, y), method)
    np.testing.assert_allclose(predict(X[[5]]), predict(X)[[5]], rtol=1e-7)


@pytest.mark.parametrize("make", [classifier, regressor])
def test_a_view_in_two_rows_and_views_that_never_meet(make):
    y = np.arange(500) % 2
    X = blobs(y, widths=(4, 4, 4))
    train = hidden(
        hidden(hidden(X, "v0", np.arange(500) < 250), "v1", np.arange(500) >= 250), "v2", np.arange(500) > 1
    )
    model = make().fit(train, np.where(np.arange(500) % 5 < 2, y, np.nan))
    assert np.isfinite(model.loss_curve_).all()
    assert model.score(X, y) > 0.6


def test_bad_input_is_named_before_training():
    X = blobs(Y)
    with pytest.raises(InputError, match='no view at all: "3"'):
        classifier().fit(hidden(hidden(X, "v0", np.arange(150) == 3), "v1", np.arange(150) == 3), Y)
    with pytest.raises(InputError, match="one group"):
        classifier().fit(X, Y, groups=np.zeros(150))
    with pytest.raises(DivergenceError, match=r'epoch 1: the "\w+" loss'):
        classifier(learning_rate=1e6).fit(X, Y)


@pytest.mark.parametrize("make", [classifier, regressor])
def test_predictions_rest_on_values_and_not_on_which_views_are_absent(make):
    y, rng = np.arange(600) % 2, np.random.default_rng(0)
    model = make().fit(hidden(blobs(y, gap=0.6), "v1", rng.random(600) < np.where(y, 0.05, 0.9)), y)
    test = blobs(y, 1, gap=0.6)
    assert model.predict({"v0": test["v0"]}).mean() == pytest.approx(0.5, abs=0.1)
    assert model.predict(test).mean() == pytest.approx(0.5, abs=0.1)


def test_a_bounded_sample_keeps_rare_classes():
    y = (np.arange(2000) < 3) * 2 + (np.arange(2000) >= 1000)
    model = classifier(max_samples=200).fit(blobs(y, gap=3), y)
    assert len(model.held_out_.samples) == 200
    assert set(y[model.held_out_.samples]) == {0, 1, 2}


def test_intervals_cover_and_widen_when_a_view_is_absent():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000, 3))
    y = 100 + 10 * (np.sin(a[:, 0]) + b[:, 0] + 0.3 * rng.normal(size=3000))
    model = regressor().fit({"a": a[:700], "b": b[:700]}, y[:700])
    widths = []
    for test in ({"a": a[700:], "b": b[700:]}, {"a": a[700:]}):
        low, high = model.predict_interval(test)
        assert np.mean((low <= y[700:]) & (y[700:] <= high)) == pytest.approx(0.9, abs=0.03)
        widths.append(np.mean(high - low))
    assert widths[1] > 2 * widths[0]


def test_the_one_telling_view_alone_predicts_nearly_as_well_as_with_the_noisy_ones():
    views = dict(zip("abcd", np.random.default_rng(0).normal(size=(4, 600, 4)), strict=True))
    y = views["a"][:, 0] + 0.6 * np.random.default_rng(1).normal(size=600)
    X = vf.Views(views)
    model = regressor().fit(X[:80], y[:80])
    assert model.score(X[80:].select(["a"]), y[80:]) > model.score(X[80:], y[80:]) - 0.08 > 0.55


def test_a_threshold_on_one_of_many_columns_is_learnt():
    x = np.random.default_rng(0).normal(size=(1000, 15))
    y = np.abs(x[:, 3]) > 0.7
    assert classifier().fit(x[:500], y[:500]).score(x[500:], y[500:]) > 0.93
    assert regressor().fit(x[:500], y[:500] * 1.0).score(x[500:], y[500:] * 1.0) > 0.75


def test_several_targets_each_learn_from_the_samples_that_have_them():
    X, test = blobs(Y), blobs(Y, 1)
    targets, truth = (pd.DataFrame({"p": x["v0"][:, 0], "q": 1e3 * x["v1"][:, 1]}) for x in (X, test))
    targets.loc[:60, "p"], targets.loc[100:, "q"] = np.nan, np.nan
    model = regressor().fit(X, targets)
    assert model.score(test, truth) > 0.95
    weights = model.expert_weights_.groupby("source").sum()
    assert weights.loc["v0", "p"] > weights.loc["v1", "p"]


WEIGHTS_ARE_NOT_REPEATS = "Repeated rows change the scaling, the landmarks and the folds; weights do not."
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_NOT_REPEATS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_NOT_REPEATS,
    "check_supervised_y_no_nan": "NaN marks a sample without a label.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [classifier(), regressor(), vf.MultiViewEmbedding(max_epochs=1)], ids=type)
def test_scikit_learn_s_estimator_checks(model):
    results = check_estimator(model, expected_failed_checks=EXCEPTIONS, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
