import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier

import viewfold as vf
from viewfold.cli import main
from viewfold.data.hiding import hide_views
from viewfold.evaluation import explain
from viewfold.evaluation.baselines import BASELINES, CHANCE

QUICK = {"max_epochs": 1, "random_state": 0}


class Neighbours(ClassifierMixin, BaseEstimator):
    """Quick, and keen to memorise, so that any leak shows."""

    def __init__(self, k=1):
        self.k = k

    def rows(self, X):
        empty = {name: np.zeros((len(X), width)) for name, width in self.widths_.items()}
        return np.hstack([X[name].fillna(0) if name in X else zeros for name, zeros in empty.items()])

    def fit(self, X, y):
        self.widths_ = {name: table.width for name, table in X.tables.items()}
        known = ~np.isnan(y)
        self.model_ = KNeighborsClassifier(min(self.k, known.sum())).fit(self.rows(X)[known], y[known])
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(self.rows(X))


@pytest.fixture(scope="module")
def study():
    """`key` holds half of the signal; `twin` and `copy` both hold the other half; `noise` holds none."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"s{at}" for at in range(240)], name="id")
    a, b = rng.normal(size=(2, 240, 1))
    signals = {"key": a, "twin": b, "copy": b, "noise": 0}
    tables = {
        name: pd.DataFrame(signal * np.array([1, 1, 0]) + rng.normal(0, 0.1, (240, 3)), ids, list("xyz"))
        for name, signal in signals.items()
    }
    amount = pd.Series((a + b)[:, 0], ids, name="amount")
    return vf.Views(tables), amount.map(lambda value: "high" if value > 0 else "low").rename("level"), amount


def quick(X, y, k=7, **options):
    return vf.evaluate(X, y, **{"estimator": Neighbours(k), "imputer": None, "n_folds": 3} | options)


@pytest.mark.parametrize("refit", [False, True])
def test_a_needed_view_is_told_from_a_redundant_one_and_from_noise(study, refit):
    result = quick(*study[:2], refit_views=refit)
    worth = result.worth
    assert worth.loc["key", "gain"] > max(0.15, worth.loc["key", "margin"])
    assert worth.loc["twin", "alone"] > 0.65 > worth.loc["noise", "alone"]
    assert abs(worth.loc["noise", "gain"]) < 0.03
    assert ["twin", "copy"] in result.view_groups
    assert sorted(result.leading_columns["key"]) == ["x", "y"]
    assert result.leading_columns["noise"] == []
    assert any(line.startswith("Worth collecting") and "key" in line for line in result.findings)


def test_a_view_is_called_spare_only_if_little_can_be_at_stake(study):
    X, y, _ = study
    assert "Leaving out noise costs little" in repr(quick(X.select(["key", "twin", "noise"]), y, k=15))
    assert "cannot tell whether" in repr(quick(X[:60], y[:60], k=3))


def test_a_model_that_only_ranks_a_rare_class_is_not_called_useless():
    rng = np.random.default_rng(0)
    x = rng.random((1500, 1))
    y = rng.random(1500) < 0.3 * (x[:, 0] > 0.7)
    assert quick(x, y, k=80).findings[1].startswith("Use its probabilities, not its classes")


def test_guessing_among_even_classes_scores_their_share():
    y = np.arange(12) % 3
    assert quick(y[:, None], y, n_folds=12).scores.loc[CHANCE, "accuracy"] == pytest.approx(1 / 3)


def test_refitting_lets_a_copy_stand_in_where_dropping_does_not():
    x = np.random.default_rng(0).normal(5, 1, (120, 1))
    X, y = {"a": x, "b": x}, x[:, 0] > 5
    assert quick(X, y).worth.loc["a", "without"] < 0.6
    assert quick(X, y, refit_views=True).worth.loc["a", "without"] > 0.9


def test_groups_stop_a_model_from_recognising_subjects():
    rng = np.random.default_rng(0)
    X = {name: rng.normal(size=(40, 3)).repeat(5, axis=0) for name in "ab"}
    y, groups = rng.integers(2, size=40).repeat(5), np.arange(40).repeat(5)
    assert quick(X, y, k=1).scores.loc["viewfold", "accuracy"] > 0.9
    honest = quick(X, y, k=1, groups=groups)
    assert honest.scores.loc["viewfold", "accuracy"] < 0.7
    assert honest.n_groups == 40
    assert honest.findings[1].startswith("Do not rely on this model")


def test_it_says_so_when_a_baseline_or_another_method_wins(study):
    result = quick(*study[:2], k=150, compare={"closer": Neighbours(5)})
    assert list(result.scores.index) == ["viewfold", "closer", *BASELINES, CHANCE]
    assert result.comparison.loc["mean-filled concatenation", "verdict"] == "worse"
    assert "It does not beat the best plain baseline" in repr(result)
    assert "closer does clearly better" in repr(result)


def test_scores_split_by_number_of_views_and_skip_unlabelled_samples(study):
    X, y = hide_views(study[0], 0.4, 0), study[1].where(np.arange(240) % 4 > 0)
    result = quick(X, y)
    by_views = result.by_views
    assert (
        by_views["samples"].to_dict() == pd.Series(X.present.sum(axis=1)[y.notna()]).value_counts().to_dict()
    )
    overall = np.average(by_views["viewfold"], weights=by_views["samples"])
    right = result.predictions.idxmax(axis=1) == y[result.predictions.index]
    assert overall == pytest.approx(result.scores.loc["viewfold", "accuracy"]) == right.mean()


def test_a_view_of_one_sample_a_class_of_one_and_no_links_all_work():
    rng = np.random.default_rng(0)
    X = vf.Views({"a": rng.normal(size=(20, 2)), "b": rng.normal(size=(1, 2))}, link="none")
    result = quick(X, [*"xy" * 10, "z"], imputer="auto")
    written = json.loads(result.to_json())
    assert written["worth"]["b"]["without"] is None
    assert written["imputation"] is None
    assert written["n_scored"] == 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.zeros(240)}, "at least two groups"),
        ({"compare": {"viewfold": Neighbours()}}, "cannot use the name"),
        ({"compare": {"r": vf.MultiViewRegressor()}}, "cannot be compared"),
        ({"groups": [1, 2]}, "inconsistent numbers"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(study, options, message):
    with pytest.raises(vf.ViewfoldError, match=message):
        quick(*study[:2], **options)


def test_regression_reports_errors_coverage_and_the_filling_of_hidden_views(study):
    X, _, amount = study
    estimators = {"estimator": vf.MultiViewRegressor(**QUICK), "imputer": vf.MultiViewImputer(**QUICK)}
    result = vf.evaluate(X, amount, n_folds=2, **estimators)
    assert result.scores.loc["viewfold", "r2"] > 0.9
    assert 0.8 < result.scores.loc["viewfold", "coverage"] < 0.99
    ratio = result.imputation["rmse"] / result.imputation["mean_rmse"]
    assert ratio["twin"] < 0.7 < 0.97 < ratio["noise"]
    assert result.imputation["coverage"].between(0.75, 0.99).all()


def test_a_fitted_model_is_explained_by_scores_that_are_truly_held_out():
    rng = np.random.default_rng(0)
    X, y = vf.Views({name: rng.normal(size=(400, 100)) for name in "ab"}), rng.integers(2, size=400)
    result = explain(vf.MultiViewClassifier(**QUICK).fit(X, y), X, y)
    assert result.scores.loc["viewfold", "accuracy"] < 0.6
    assert result.findings[1].startswith("Do not rely on this model")


def test_with_few_labels_the_baselines_have_the_models_own_folds(study, monkeypatch):
    X, y, _ = study
    model = vf.MultiViewClassifier(**QUICK).fit(X, y)
    monkeypatch.setattr("viewfold.evaluation.assessment.assess", lambda *arguments: arguments[3])
    np.testing.assert_array_equal(explain(model, X, y).folds, model.held_out_.folds)


def test_many_views_of_noise_do_not_add_up_to_a_score():
    y, scores = np.arange(100) % 10, []
    for seed in range(8):
        X = list(np.random.default_rng(seed).normal(size=(8, 100, 30)))
        held_out = vf.MultiViewClassifier(**QUICK).fit(X, y).held_out_
        scores.append(np.mean(held_out.predict().argmax(axis=1) == y[held_out.samples]))
    assert np.mean(scores) < 0.15


def test_a_wrong_label_is_the_first_suspect(study):
    X, y, amount = study
    y = y.copy()
    y[amount.idxmax()] = "low"
    first = explain(vf.MultiViewClassifier(**QUICK).fit(X, y), X, y).suspicious.iloc[0]
    assert first["id"] == amount.idxmax()
    assert first["reason"].startswith('Labelled "low", but it looks like "high"')


def test_the_command_prints_tables_writes_json_and_keeps_an_earlier_result(study, tmp_path, capsys):
    X, y, _ = study
    for name, table in {"key": X["key"], "twin": X["twin"], "labels": y}.items():
        table[:60].to_csv(tmp_path / f"{name}.csv")
    command = ["evaluate", *(str(tmp_path / f"{name}.csv") for name in ("key", "twin")), "--no-imputation"]
    assert main([*command, "--method", "cat"]) == 1
    assert "need labels" in capsys.readouterr().err
    command += ["--labels", str(tmp_path / "labels.csv"), "--folds", "2", "--max-epochs", "1"]
    command += ["--method", "cat", "-o", str(tmp_path / "scores.json")]
    assert main(command) == 0
    written, printed = json.loads((tmp_path / "scores.json").read_text()), capsys.readouterr().out
    assert list(written["scores"]) == ["viewfold", "cat", *BASELINES, CHANCE]
    assert f"{written['scores']['cat']['accuracy']:.1%} (sd" in printed
    assert all(finding in printed for finding in written["findings"])
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
