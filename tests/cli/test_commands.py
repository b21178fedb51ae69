import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewfold as vf
from viewfold.cli import COMMANDS, main, results
from viewfold.data.demo import digit_views

FIT = "fit rna.csv clinic.csv --labels labels.csv --target kind --groups site"


def run(command):
    return main(shlex.split(command))


def table(path):
    return pd.read_csv(path, index_col="id")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """90 samples of three kinds: 80 have rna, 70 have clinic, and 60 are labelled."""
    folder = tmp_path_factory.mktemp("study")
    rng = np.random.default_rng(0)
    ids = pd.Index([f"s{at}" for at in range(90)], name="id")
    kind = np.arange(90) % 3
    rna = pd.DataFrame(4 * np.eye(3, 5)[kind] + rng.normal(0, 0.5, (90, 5)), ids).add_prefix("g").round(3)
    clinic = pd.DataFrame(
        {"age": 40 + 15 * kind + rng.integers(0, 5, 90), "arm": np.array(list("abc"))[kind]}, ids
    )
    truth = pd.DataFrame(
        {"kind": np.array(["=x", "y", "z"])[kind], "size": rna["g0"] * 2.5, "site": np.arange(90) // 9}
    )
    rna[:80].to_csv(folder / "rna.csv")
    clinic[:19:-1].to_csv(folder / "clinic.csv", sep=";")
    truth[:60].sample(frac=1, random_state=0).to_csv(folder / "labels.csv")
    rna[80:].iloc[:, ::-1].to_csv(folder / "new.csv")
    rna[80:].rename(columns={"g1": "G1x"}).to_csv(folder / "renamed.csv")
    rna.iloc[[0, 1, 0]].to_csv(folder / "twice.csv")
    truth[:60].assign(kind="y").to_csv(folder / "one.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert run(f"{FIT} -o run --quiet") == 0
        yield truth.assign(kind=truth["kind"].replace("=x", "'=x"))


def test_fit_predicts_every_sample_and_marks_those_it_trained_on(study):
    predictions = table("run/predictions.csv").loc[study.index]
    assert list(predictions) == ["prediction", "p_=x", "p_y", "p_z", "trained_on"]
    assert list(predictions["trained_on"]) == [True] * 60 + [False] * 30
    assert (predictions["prediction"] == study["kind"]).mean() > 0.95
    assert "clinic" in Path("run/report.html").read_text(encoding="utf-8")
    assert set(table("run/embedding.csv").index) == set(study.index)


def test_predict_and_embed_take_any_of_the_views_with_columns_in_any_order(study):
    assert run("predict run/model.viewfold rna=new.csv -o out/p.csv") == 0
    assert table("out/p.csv")["prediction"].to_dict() == study["kind"][80:].to_dict()
    assert run("embed run clinic.csv rna.csv -o out/e.csv") == 0
    pd.testing.assert_frame_equal(table("out/e.csv"), table("run/embedding.csv"), check_like=True, atol=1e-4)


def test_results_are_the_same_when_written_in_pieces(study, monkeypatch):
    monkeypatch.setattr(results, "_PIECE_CELLS", 300)
    assert run("predict run rna.csv clinic.csv -o pieces.csv") == 0
    pd.testing.assert_frame_equal(table("pieces.csv"), table("run/predictions.csv").iloc[:, :-1], atol=1e-4)


def test_numeric_labels_are_regressed_and_the_command_says_so(study, capsys):
    assert run("fit rna.csv --labels labels.csv --target size --no-report -o sizes") == 0
    assert "Task: regress" in capsys.readouterr().out
    found = table("sizes/predictions.csv")
    assert (found["low"] <= found["high"]).all()
    assert found["prediction"][60:].corr(study["size"]) > 0.9


def test_the_predictions_of_several_targets_carry_their_names(study):
    pd.DataFrame({"up": study["size"], "down": -study["size"]}).to_csv("two.csv")
    assert (
        run("fit rna.csv --labels two.csv --target up --target down --max-epochs 1 --no-report -o two") == 0
    )
    found = table("two/predictions.csv")
    assert found["prediction_down"].corr(study["size"]) < -0.9 < 0.9 < found["high_up"].corr(study["size"])


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit rna.csv absent.csv -o bad", "no file absent.csv"),
        ("fit twice.csv -o bad", 'twice.csv: the id "s0"'),
        ("fit rna.csv --labels one.csv --target kind -o bad", "one class"),
        ("fit rna.csv --method pca -o bad", "dhot"),
        ("fit rna.csv --method dhot --epochs 3 -o bad", "--max-epochs"),
        ("fit rna.csv --method dhot --max-epochs many -o bad", '--max-epochs takes int, not "many"'),
        ("fit rna.csv --header maybe -o bad", "--header takes yes"),
        ("fit rna.csv -o labels.csv/run", "Cannot write in labels.csv/run"),
        ("fit rna.csv -o run", "--overwrite"),
        ("fit rna.csv", "--output"),
        ("predict run new.csv -o bad", "rna=new.csv"),
        ("predict run rna=renamed.csv -o bad", "G1x"),
        ("predict rna.csv rna.csv -o bad", "not a viewfold model"),
        ("predict run rna.csv -o ./rna.csv --overwrite", "is an input"),
        ("impute rna.csv -o . --overwrite", "is an input"),
        ("score run rna.csv -o bad", "flowrmae"),
    ],
)
def test_bad_input_gets_a_short_message_and_changes_no_file(study, capsys, command, words):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}

    before = snapshot()
    assert run(command) in (1, 2)
    message = capsys.readouterr().err
    assert words in message
    assert len(message.splitlines()) <= 4
    assert snapshot() == before


@pytest.mark.parametrize("name", [name for name in vf.methods.__all__ if name != "JointClassifier"])
def test_every_published_method_fits_by_name(study, name):
    options = "" if name == "CAT" else "--max-epochs 1"
    assert run(f"fit rna.csv clinic.csv --method {name} {options} --no-report -o {name} -q") == 0
    assert type(vf.load(f"{name}/model.viewfold")).__name__ == name


def test_options_reach_the_method_and_the_classifier_around_it(study):
    options = "--hidden-sizes 8,4 --structure pairwise --max-epochs 2 --joint no --regularizer none --seed 3"
    assert (
        run(
            f"fit rna.csv clinic.csv --labels labels.csv --target kind --method dhot {options} "
            f"--no-report -o joint"
        )
        == 0
    )
    model = vf.load("joint/model.viewfold")
    assert (model.joint, model.regularizer, model.method.random_state) == (False, None, 3)
    assert (model.method.hidden_sizes, model.method.structure) == ((8, 4), "pairwise")


def test_methods_lists_each_method_and_its_options(capsys):
    assert run("methods") == run("methods dhot") == 0
    shown = capsys.readouterr().out
    assert all(words in shown for words in ("flowrmae", "--hidden-sizes", "--joint"))
    assert ":math:" not in shown


def test_impute_keeps_what_was_observed_and_marks_the_rest(study):
    assert run("impute rna.csv clinic.csv -o filled") == 0
    rna, marks = table("filled/rna.csv"), table("filled/rna.filled.csv")
    pd.testing.assert_frame_equal(rna.loc[study.index[:80]], table("rna.csv"), check_exact=True)
    assert set(marks.index[marks.any(axis=1)]) == set(study.index[80:])
    assert (table("filled/rna.low.csv") <= table("filled/rna.high.csv")).all(axis=None)
    assert run("impute rna=new.csv --model filled -o more") == 0
    assert "".join(table("more/clinic.csv")["arm"]) == "cabcabcabc"


def test_cluster_finds_the_kinds_and_its_model_places_new_samples(study):
    assert run("cluster rna.csv clinic.csv -k 3 -o groups") == 0
    assert run("predict groups rna=new.csv -o placed.csv") == 0
    clusters = pd.concat([table("groups/clusters.csv"), table("placed.csv")])["cluster"]
    assert len(set(zip(clusters, study["kind"][clusters.index], strict=True))) == clusters.nunique() == 3


def test_a_flow_scores_and_samples(study):
    assert run("fit rna.csv clinic.csv --method flowrmae --max-epochs 1 --no-report -o flow") == 0
    assert run("score flow rna.csv clinic.csv -o scores.csv") == 0
    assert table("scores.csv").count().to_dict() == {
        "log_density": 90,
        "agreement_rna": 60,
        "agreement_clinic": 60,
    }
    assert run("sample flow -n 7 -o drawn") == run("sample flow rna=new.csv -n 2 -o drawn") == 0
    assert table("drawn/rna.csv").shape == (7, 5)
    assert list(table("drawn/clinic.draw2.csv").index) == list(study.index[80:])


def test_inspect_shows_types_overlaps_and_labels_without_importing_torch(study):
    script = "import sys, viewfold.cli; viewfold.cli.main(sys.argv[1:]); print('torch' in sys.modules)"
    shown = subprocess.check_output([sys.executable, "-c", script, "inspect", *FIT.split()[1:]], text=True)
    for words in (
        "separator ';'",
        'categorical (1): "arm"',
        "90 samples: 60 with every view",
        "=x (20)",
        "7 groups",
    ):
        assert words in shown
    assert shown.endswith("False\n")


def test_help_imports_nothing_heavy():
    script = "import sys, viewfold.cli; viewfold.cli.main(['fit', '--help']); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")


def test_every_command_has_help_and_the_version_is_the_package_s(capsys):
    for name in COMMANDS:
        assert run(f"{name} --help") == 0
        assert f"Usage: viewfold {name}" in capsys.readouterr().out
    assert run("--version") == 0
    assert capsys.readouterr().out.strip() == vf.__version__


def test_names_cannot_drive_the_terminal_and_quiet_leaves_only_notices(study, capsys):
    Path("odd.csv").write_text("id,[bold]\x1b[2Jday,x\ns1,2024-01-02,1\ns2,2024-01-03,2\n")
    assert run("fit odd.csv --method cat --no-report -o odd --quiet") == 0
    assert capsys.readouterr() == ("", 'note: odd.csv: left out "[bold]\\x1b[2Jday", which hold dates.\n')


def test_the_cll_exports_go_from_fit_to_predict_as_they_are(extra_data, tmp_path):
    drugs, metadata, mutations = (
        shlex.quote(str(p)) for p in sorted((extra_data / "files" / "cll").iterdir())
    )
    assert run(f"fit {drugs} {mutations} --labels {metadata} --target IGHV --no-report -o {tmp_path}") == 0
    assert "IGHV" not in vf.load(tmp_path / "model.viewfold").codecs_["cll_mutations"].columns
    assert run(f"predict {tmp_path} {drugs} -o {tmp_path}/p.csv") == 0
    truth = pd.read_csv(extra_data / "files" / "cll" / "cll_metadata.csv", index_col=0)["IGHV"].dropna()
    predicted = table(tmp_path / "p.csv")["prediction"].reindex(truth.index).dropna()
    assert (predicted == truth[predicted.index]).mean() > 0.85


def test_the_demo_data_has_absent_views_and_few_labels_apart_from_the_held_out_ones():
    X, labels, truth = digit_views()
    assert set(X.present.sum(axis=1)) == {1, 2, 3}
    assert set(labels.value_counts()) == {8}
    assert sorted([*labels.index, *truth.index]) == list(X.ids)
