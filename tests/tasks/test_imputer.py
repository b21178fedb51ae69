import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import viewfold as vf
from viewfold.data import table
from viewfold.errors import InputError, ViewfoldWarning


def imputer(**options):
    return vf.MultiViewImputer(**{"max_epochs": 2, "random_state": 0} | options)


def study(n, seed=0, noise=0.5):
    """Three views of three factors; the last depends on them through a square."""
    rng = np.random.default_rng(seed)
    z, mix = rng.normal(size=(n, 3)), np.random.default_rng(99).normal(size=(3, 3, 6))
    clean = {"a": z @ mix[0], "b": z @ mix[1], "c": z**2 @ mix[2]}
    return {name: x + noise * rng.normal(size=x.shape) for name, x in clean.items()}


def error(guess, truth):
    """The root mean squared error, where guessing the mean gives 1."""
    return np.sqrt(np.mean(((np.asarray(guess) - truth) / truth.std(axis=0)) ** 2))


def only(tables, *names):
    return {name: tables[name] for name in names}


@pytest.fixture(scope="module")
def model():
    return imputer().fit(vf.data.hide_views(vf.Views(study(1500)), 0.3, 0))


def test_an_absent_view_is_predicted_even_where_the_link_is_not_linear(model):
    new = study(300, 1)
    result = model.transform(only(new, "a"))
    assert error(result["b"], new["b"]) < 0.6
    assert error(result["c"], new["c"]) < 0.75
    assert model.weights_["c"]["kernel"] > 0.5
    assert result.filled["b"].all(axis=None) and not result.filled["a"].any(axis=None)
    np.testing.assert_array_equal(result["a"], new["a"])


def test_intervals_cover_as_promised_and_narrow_with_more_views(model):
    new, widths = study(1000, 2), []
    for names in (["c"], ["a", "c"]):
        for coverage in (0.5, 0.9):
            low, high = (end["b"].to_numpy() for end in model.interval(only(new, *names), coverage))
            assert np.mean((low <= new["b"]) & (new["b"] <= high)) == pytest.approx(coverage, abs=0.06)
        widths.append((high - low).mean())
    assert widths[1] < 0.7 * widths[0]
    with pytest.raises(InputError, match="coverage"):
        model.interval(new, 90)


def test_an_empty_cell_draws_on_its_row_and_on_the_other_views(model):
    new = study(600, 3)
    gaps = np.random.default_rng(0).random((600, 6)) < np.linspace(0.1, 0.7, 600)[:, None]
    gaps[:, 0] = False
    holed = new | {"b": np.where(gaps, np.nan, new["b"])}
    alone, helped = (model.transform(X)["b"].to_numpy() for X in (only(holed, "b"), holed))
    assert error(helped, new["b"]) < error(alone, new["b"]) < 0.7 * error(np.nan_to_num(holed["b"]), new["b"])
    low, high = (end["b"].to_numpy() for end in model.interval(holed))
    assert 0.85 < ((low <= new["b"]) & (new["b"] <= high))[gaps].mean() < 0.96
    np.testing.assert_array_equal(low[~gaps], new["b"][~gaps])


def test_a_lone_table_full_of_gaps_is_learnt_from():
    truth = np.hstack([*only(study(400, noise=0.2), "a", "b").values()])
    gaps = np.random.default_rng(0).random(truth.shape) < 0.3
    filled = imputer().fit_transform(np.where(gaps, np.nan, truth))["view0"].to_numpy()
    assert np.sqrt(np.mean(((filled - truth) / truth.std(axis=0))[gaps] ** 2)) < 0.4


@settings(max_examples=8)
@given(st.integers(0, 2**16))
def test_observed_cells_are_untouched_and_guesses_lie_in_their_intervals(model, seed):
    rng = np.random.default_rng(seed)
    holed = {n: np.where(rng.random(x.shape) < rng.random(), np.nan, x) for n, x in study(4, seed).items()}
    holed["a"][:, 0] = 1
    result, (low, high) = model.transform(holed), model.interval(holed)
    for name, x in holed.items():
        np.testing.assert_array_equal(result[name].mask(result.filled[name]), x)
        assert ((low[name] <= result[name]) & (result[name] <= high[name])).all(axis=None)


def test_guesses_have_the_columns_own_types_however_the_samples_are_chunked(monkeypatch):
    a = study(200)["a"]
    ids = pd.Index([f"p{number}" for number in range(200)], name="id")
    clinic = pd.DataFrame(
        {
            "site": np.where(a[:, 0] > 0, "north", "south"),
            "visits": np.exp(a[:, 1] / 2).round(),
            "smoker": (a[:, 2] > 0) * 1,
        },
        ids,
    )
    X = vf.Views({"a": pd.DataFrame(a, ids), "clinic": clinic[:150]})
    model = imputer().fit(X)
    result, (low, _) = model.transform(X), model.interval(X)
    guess = result["clinic"][150:]
    assert (guess["site"] == clinic["site"][150:]).mean() > 0.85
    assert (guess["visits"] % 1 == 0).all() and low["clinic"]["visits"].min() >= 0
    assert set(guess["smoker"]) == {0, 1}
    assert low["clinic"]["site"][150:].isna().all()
    renamed = vf.Views({"a": X["a"], "clinic": clinic[:150].assign(site=np.arange(150.0) // 40)})
    whole = [result, model.transform(renamed)]
    monkeypatch.setattr(table, "CHUNK_CELLS", 256 * 64)
    for views, expected in zip((X, renamed), whole, strict=True):
        chunked = model.transform(views)
        pd.testing.assert_frame_equal(chunked["clinic"], expected["clinic"], check_categorical=False)
        pd.testing.assert_frame_equal(chunked.filled["clinic"], expected.filled["clinic"])


def test_sparse_counts_come_back_as_sparse_counts():
    rng = np.random.default_rng(0)
    topic = np.arange(200) % 4
    rates = (rng.random((4, 700)) < 0.05) * 3.0
    terms, other = (
        sparse.csr_array(rng.poisson(rates[topic])),
        np.eye(4)[topic] + rng.normal(0, 0.1, (200, 4)),
    )
    model = imputer().fit({"terms": terms[:150], "other": other[:150]})
    guess = model.transform({"other": other[150:]}).table("terms")
    assert sparse.issparse(guess) and (guess.data % 1 == 0).all() and guess.min() == 0
    assert np.corrcoef(guess.toarray().ravel(), rates[topic[150:]].ravel())[0, 1] > 0.9
    assert error(model.transform({"terms": terms[150:]})["other"], other[150:]) < 0.5


def test_a_sparse_view_is_completed_as_its_dense_copy_is_with_a_bit_a_cell_for_the_marks(monkeypatch):
    rng = np.random.default_rng(0)
    topic, ids = np.arange(120) % 4, pd.Index([f"s{i}" for i in range(120)])
    terms = rng.poisson(((rng.random((4, 700)) < 0.05) * 3.0)[topic]).astype(float)
    terms[5::9, :40] = np.nan
    terms, other = pd.DataFrame(terms, ids)[ids.str[-1] != "3"], pd.DataFrame(np.eye(4)[topic], ids)
    X = vf.Views({"other": other, "terms": terms.astype(pd.SparseDtype(float, 0))})
    model = imputer().fit(X)
    expected = model.transform({"other": other, "terms": terms})
    monkeypatch.setattr(table, "CHUNK_CELLS", 1024 * 7)
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    result = model.transform(X)
    assert sparse.issparse(result.table("terms"))
    pd.testing.assert_frame_equal(result["terms"], expected["terms"])
    pd.testing.assert_frame_equal(result.filled["terms"], X["terms"].isna())
    pd.testing.assert_frame_equal(result[3:15].filled["terms"], X["terms"].isna()[3:15])
    assert result.marks["terms"].nbytes == 120 * 88


def test_a_wide_noise_view_neither_hides_a_small_one_nor_is_invented():
    train, new = study(200, noise=0.2), study(100, 1, 0.2)
    noise = np.random.default_rng(0).normal(size=(300, 5000))
    model = imputer().fit(only(train, "a", "b") | {"noise": noise[:200]})
    assert error(model.transform({"a": new["a"], "noise": noise[200:]})["b"], new["b"]) < 0.45
    assert error(model.transform(only(new, "a"))["noise"], noise[200:]) < 1.03


def test_a_few_links_among_many_loose_rows_are_enough():
    X = vf.data.unlink(vf.Views(only(study(1000, noise=0.2), "a", "b")), np.arange(1000) < 40, 0)[0]
    new = study(200, 1, 0.2)
    assert error(imputer().fit(X).transform(only(new, "a"))["b"], new["b"]) < 0.45


def test_views_that_nothing_links_are_left_absent_and_do_not_sway_each_other():
    tables, first = study(120), np.arange(120)[:, None] < 60
    X = {name: np.where(first == (name != "c"), x, np.nan) for name, x in tables.items()}
    model = imputer().fit(X)
    with pytest.warns(ViewfoldWarning, match="left empty in (60|120) samples"):
        result, alone = model.transform(X), model.transform(only(tables, "a"))
    np.testing.assert_array_equal(result.present, vf.Views(X).present)
    np.testing.assert_allclose(model.transform(only(tables, "a", "c"))["b"], alone["b"])


def test_views_that_never_meet_are_filled_in_through_a_third():
    tables, first = study(600, noise=0.1), np.arange(600)[:, None] < 300
    twin = tables["a"] + 1
    X = {"a": np.where(first, tables["a"], np.nan), "b": tables["b"], "twin": np.where(first, np.nan, twin)}
    assert error(imputer().fit(X).transform(only(tables, "a"))["twin"], twin) < 0.5


@pytest.mark.parametrize(("n", "n_rare"), [(1, 1), (2, 1), (8, 8), (40, 40), (500, 2)])
def test_few_rows_and_odd_columns_give_sane_values(n, n_rare):
    tables, new = study(n), study(20, 1)
    tables["a"][:, :2] = 5, np.nan
    tables["b"], tables["c"][n_rare:] = tables["b"][:, :1], np.nan
    model = imputer().fit(tables)
    assert (model.transform({"b": new["b"][:1, :1]})["a"][0] == 5).all()
    for result in (model.transform(only(new, "a")), *model.interval(only(new, "a"))):
        assert (result["b"].abs() < 30).all(axis=None) and (result["c"].abs() < 100).all(axis=None)


def test_what_masked_cells_hold_does_not_matter():
    x = study(40)["a"]
    mask = np.random.default_rng(0).random(x.shape) < 0.2
    masked = (np.ma.masked_array(np.where(mask, junk, x), mask) for junk in (0, 1e9, np.nan))
    first, *others = (imputer().fit_transform(X)["view0"] for X in masked)
    assert all(first.equals(other) for other in others)
