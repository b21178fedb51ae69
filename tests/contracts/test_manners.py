"""What every estimator promises, whatever it computes."""

import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from tiny_models import NAMES, data, fitted, make, outputs, tables

import viewfold as vf
from viewfold.errors import DivergenceError, InputError

every_estimator = pytest.mark.parametrize("name", NAMES)


def having(option):
    return pytest.mark.parametrize("name", [name for name in NAMES if option in make(name).get_params(False)])


def global_state():
    numpy_state = np.random.get_state()  # noqa: NPY002
    return (
        random.getstate(),
        numpy_state[1].tolist(),
        numpy_state[2],
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        np.geterr(),
    )


@every_estimator
def test_one_seed_gives_one_model_whatever_the_global_state_and_leaves_it_alone(name, capfd):
    X, y = data(name)
    expected = outputs(fitted(name), X)
    np.random.rand(), torch.rand(3), random.random()  # noqa: NPY002
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = global_state()
            again = outputs(clone(fitted(name)).fit(X, y), X)
            assert global_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(again, expected)
    assert capfd.readouterr() == ("", "")


OTHER_VALUES = {
    "base": "gaussian",
    "between": [("a", "b"), ("a", "c")],
    "code_size": 2,
    "coupling": "additive",
    "distance": "max-sliced",
    "drop_at": "input",
    "method": make("LSCCA"),
    "n_clusters": 2,
    "regularizer": "manifold",
    "structure": "pairwise",
    "unlabeled": "z",
    "view_dropout": 0.1,
    "view_encoder": "autoencoder",
    "weights": "uniform",
}
"""For options whose type suggests no other value."""
NO_EFFECT_ON_TIDY_DATA = {"device", "verbose", "fold", "self_training"}


def another_value(option, value):
    if option == "sinkhorn_iterations":
        return 1  # ten have converged already
    if isinstance(value, bool):
        return not value
    if isinstance(value, tuple):
        return (*value, 3)
    if isinstance(value, int):
        return 15 if value >= 50 else value // 2 if value >= 8 else value + 1
    return value / 4 if isinstance(value, float) else OTHER_VALUES[option]


def summary(model, X):
    """The outputs; a Matcher's labels act on the data that it was fitted on."""
    if isinstance(model, vf.Matcher):
        return np.append(model.scores("a", "b"), len(model.quality_))
    return outputs(model, X)


@every_estimator
def test_every_option_changes_the_output_or_is_refused(name):
    X, y = data(name)
    rows = X.present.all(axis=1) | (name != "FlowRMAE")  # absent views slow its fit
    training = X[rows], y[rows]
    usual, idle = summary(make(name).fit(*training), X), []
    for option, value in make(name).get_params(deep=False).items():
        if option not in NO_EFFECT_ON_TIDY_DATA:
            try:
                changed = make(name, **{option: another_value(option, value)}).fit(*training)
            except InputError as refusal:
                assert option == "code_size", refusal  # it goes with another encoder
            else:
                idle += [option] * np.array_equal(summary(changed, X), usual, equal_nan=True)
    assert not idle


@every_estimator
def test_a_senseless_value_of_any_option_is_refused_by_name(name):
    X, y = data(name)
    for option in set(make(name).get_params(deep=False)) - {"unlabeled"}:
        with pytest.raises(InputError, match=option):
            make(name, **{option: "nonsense"}).fit(X, y)


@every_estimator
def test_labels_in_another_order_are_refused_even_if_ignored(name):
    X, y = data(name)
    with pytest.raises(InputError, match=r"X\.align\(y\)"):
        make(name).fit(X, y.iloc[::-1])
    if hasattr(fitted(name), "score"):
        with pytest.raises(InputError, match=r"X\.align\(y\)"):
            fitted(name).score(X, y.iloc[::-1])


@every_estimator
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        outputs(make(name), data(name)[0])


@having("learning_rate")
def test_a_diverging_fit_stops_at_once_and_leaves_the_earlier_model_whole(name):
    X, y = data(name)
    model = pickle.loads(pickle.dumps(fitted(name))).set_params(learning_rate=1e6, max_epochs=50)
    with pytest.raises(DivergenceError, match=r'epoch \d: the ".+" loss'):
        model.fit(X[::2], y.iloc[::2])
    np.testing.assert_array_equal(outputs(model, X), outputs(fitted(name), X))


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"Matcher"}))
def test_a_sample_s_output_depends_on_nothing_but_its_own_values(name):
    X, model = data(name)[0], fitted(name)
    expected = outputs(model, X)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(outputs(model, X[::-1]), expected[::-1], rtol=1e-4, atol=1e-4)
    row = int(np.flatnonzero(~X.present[:, 0])[0])
    alone = {view: X[[row]][view] for view in ("d", "c", "b")}
    np.testing.assert_allclose(outputs(model, alone), expected[[row]], rtol=1e-4, atol=1e-4)


@every_estimator
def test_the_units_of_a_column_do_not_matter_and_the_input_is_not_written_to(name):
    views, (X, y) = tables()[0], data(name)
    views["c"] = views["c"] * [1e6, 1, 1, 1] + [0, 1e9, 0, 0]
    copies = {view: table.copy() for view, table in views.items()}
    model = make(name).fit(views, y)
    result, expected = outputs(model, vf.Views(views)), outputs(fitted(name), X)
    if hasattr(model, "score_samples"):  # a density is one per unit
        result[:, -1] += np.log(1e6) * X.present[:, 2]
    in_other_units = abs(result).max(axis=0) > 1e5
    assert in_other_units.sum() in (0, 2)
    np.testing.assert_allclose(result[:, ~in_other_units], expected[:, ~in_other_units], rtol=0.01, atol=0.01)
    assert all(views[view].equals(copies[view]) for view in views)


@pytest.mark.filterwarnings("ignore::viewfold.ViewfoldWarning")
@every_estimator
def test_eight_rows_of_odd_views_give_finite_output(name):
    y = data(name, 8)[1]
    rng = np.random.default_rng(0)
    odd = {
        "a": np.column_stack([rng.normal(size=8), np.full(8, 5.0), np.full(8, np.nan)]),
        "b": rng.normal(size=(8, 1)),
        "rare": np.where(np.arange(8)[:, None] < 2, rng.normal(size=(8, 3)), np.nan),
        "terms": sparse.csr_array(rng.poisson(0.5, (8, 20))),
    }
    model = make(name).fit(odd, y.to_numpy())
    result = outputs(model, vf.Views(odd | {"a": rng.normal(size=(8, 3))}))
    assert np.isfinite(result).all()


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(make(name), "transform")])
def test_pandas_output_carries_the_ids(name):
    X = data(name)[0]
    model = fitted(name)
    with config_context(transform_output="pandas"):
        result = model.transform(X)
        if hasattr(model, "predict"):
            assert len(model.predict(X)) == len(X)
    assert (result.index if isinstance(result, pd.DataFrame) else result.ids).equals(X.ids)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@having("device")
def test_a_model_from_a_gpu_opens_without_one(name, tmp_path, monkeypatch):
    X, y = data(name)
    model = make(name, device="cuda").fit(X, y)
    vf.save(model, tmp_path / "model.viewfold")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    script = (
        "import numpy, viewfold, tiny_models\n"
        f"X = tiny_models.data({name!r})[0]\n"
        "numpy.save('cpu.npy', tiny_models.outputs(viewfold.load('model.viewfold'), X))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "cpu.npy"), outputs(model, X), rtol=1e-3, atol=1e-3)
