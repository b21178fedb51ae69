import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import viewfold as vf
from viewfold.errors import InputError, ViewfoldWarning
from viewfold.io import delimited
from viewfold.io.writing import append_csv


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "t.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return vf.read(path, **options)["t"]

    return read


def rows(column, header="id,a,b"):
    return header + "\n" + "".join(f"s{at},{at}.5,{cell}\n" for at, cell in enumerate(column))


IDS = st.sampled_from(
    ["007", "NA", "1E5", "None", "P 1", "é9", "O'Neil", "a,b", 'x"y', "s;1", "#4", "s1", "s2"]
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False, min_value=-1e30, max_value=1e30) | st.integers(
    -9, 9
)


@settings(max_examples=100)
@given(
    ids=st.lists(IDS, min_size=2, max_size=8, unique=True),
    width=st.integers(1, 4),
    sep=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    preamble=st.sampled_from(["", "Export 2024\n\n", "# made by a tool, v2\n"]),
    gap=st.sampled_from(["", "NA", "#N/A", "NaN"]),
    trailing=st.booleans(),
    data=st.data(),
)
def test_random_tables_in_random_dialects_read_back_the_same(
    table, ids, width, sep, decimal, quoting, ending, encoding, preamble, gap, trailing, data
):
    cells = st.lists(NUMBERS | st.just(np.nan), min_size=width, max_size=width)
    values = [[0.25, *data.draw(cells)] for _ in ids]
    names = ["Größe", "a b", "c", "µg", "e"][: width + 1]
    text = io.StringIO(preamble.replace("\n", ending), newline="")
    text.seek(0, io.SEEK_END)
    spelt = [[gap if v != v else repr(v).replace(".", decimal) for v in row] for row in values]
    lines = [["id", *names], *([name, *row] for name, row in zip(ids, spelt, strict=True))]
    csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=sep * trailing + ending).writerows(lines)
    frame = table(text.getvalue().encode(encoding))
    assert (list(frame.index), list(frame.columns)) == (ids, names)
    np.testing.assert_array_equal(frame.to_numpy(float), np.array(values, dtype=float))


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"s1" 1.5 2\n"s2" 3 4.25\n',
        "    a     b\ns1  1.5   2\ns2  3     4.25\n",
        '"a";"b"\n"s1";1,5;2\n"s2";3;4,25\n',
        '"","id","a","b"\n"1","s1",1.5,2\n"2","s2",3,4.25\n',
        "# from a tool\n#OTU ID\ta\tb\ns1\t1.5\t2\ns2\t3\t4.25\n",
        "Plate 3, run 2\nid,a,b\ns1,1.5,2\ns2,3,4.25\n",
        "Plate 3,,\n,,\nid,a,b\ns1,1.5,2\n,,\n\ns2,3,4.25\n,,\n",
        "sep=|\nid|a|b\ns1|1.5|2\ns2|3|4.25\n",
        "id, a , b\n s1 , 1.5 , 2\ns2, 3, 4.25 \n",
        "id,a,b\ns1,1.5,2,\ns2,3,4.25,\n",
        "".join(f"# setting {at}: on\n" for at in range(30)) + "id;a;b\ns1;1,5;2\ns2;3;4,25\n",
        "Date,2024-01-01\nOperator,Ann\n\nid,a,b\ns1,1.5,2\ns2,3,4.25\n",
        "a,b,id\n1.5,2,s1\n3,4.25,s2\n",
        "id,a,b\ns1,1.5 kg,2\ns2,3 kg,4.25\n",
        "id,a,b,\ns1,1.5,2\ns2,3,4.25\n",
        "id,a,b\ns1,$1.50,2%\ns2,$3.00,4.25%\n",
    ],
)
def test_each_spelling_gives_the_same_table(table, text):
    assert table(text).to_dict("index") == {"s1": {"a": 1.5, "b": 2.0}, "s2": {"a": 3.0, "b": 4.25}}


@pytest.mark.parametrize(
    ("text", "message", "options", "last"),
    [
        (rows([1, 2, "3.1.4"]), r'column "b", line 4, id s2: "3.1.4"', {"missing": "3.1.4"}, np.nan),
        (rows(['"1,234"', '"2,500"']), "--thousands.*--decimal", {"thousands": ","}, 2500),
        (rows(['"1,234"', '"2,500"']).replace(".5", ""), "--thousands.*--decimal", {"decimal": ","}, 2.5),
        ("id;a;b\ns1;1,5;1.200,50\ns2;2,5;2.000,25\n", '--thousands "."', {"thousands": "."}, 2000.25),
        ("id;a\ns1;999\ns2;12.500\n", "--thousands.*--decimal", {"thousands": "."}, 12500),
        (rows([1, 2, "X"]), "--categorical", {"categorical": "b"}, "X"),
        (rows([1, 2]) + "Source: registry\n", "line 4.*\n.*--skip-footer 1", {"skip_footer": 1}, 2),
        (rows([1, 2]) + "Total,2,3\n", "--skip-footer 1", {"skip_footer": 1}, 2),
        (rows([1, 2, 3]) + "s9,4\n", "--short-rows", {"short_rows": True}, np.nan),
        ("ann,1,7\nbob,9,4\n", "--header", {"header": False}, 4),
    ],
)
def test_an_ambiguous_table_is_refused_and_the_option_named_reads_it(table, text, message, options, last):
    with pytest.raises(InputError, match=message):
        table(text)
    np.testing.assert_equal(table(text, **options).iloc[-1, -1], last)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,a,b\n", "no rows"),
        (rows([1, 2, "3,4", 5]), "line 4.*4 cell"),
        (rows([1, 2, 3, '"4']), "line 5: a quotation is never closed"),
        (rows([1, 2]) + ",3,4\n", "line 4: the row has no id"),
        (rows(["<LOD"] * 6 + [1.1, 2.2, 3.3]), '"<LOD" is not a number'),
        (rows(["5%", "0.07"]), '"0.07" is not a number'),
        (b"\x00\x01\x02\x81\x00", "is not text"),
    ],
)
def test_a_broken_table_gets_an_error_that_names_the_place(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


@pytest.mark.parametrize("early", ["01", "TRUE"])
def test_cells_keep_their_spelling_when_the_first_words_come_in_a_later_block(table, monkeypatch, early):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 1)
    cells = [early] * 500 + ["A"] * 700
    frame = table(rows(cells))
    assert frame["b"].tolist() == cells
    np.testing.assert_array_equal(frame["a"], np.arange(1200) + 0.5)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("y\n1,5\n2,25\n", [1.5, 2.25]),
        ("s1,A\ns2,B\ns3,B\n", ["A", "B", "B"]),
        ("dx\ntype 1\ntype 2\n", ["type 1", "type 2"]),
        ("id,Köln\ns1,\u2212980.5\ns2,1\n", [-980.5, 1]),
    ],
)
def test_a_single_column_keeps_every_cell(table, text, cells):
    assert table(text).to_numpy().ravel().tolist() == cells


def test_a_thousands_mark_is_not_stripped_from_a_decimal(table):
    with pytest.raises(InputError, match=r'"5\.38" is not a number'):
        table("id;a\ns1;1.200,5\ns2;5.38\n", thousands=".")


def test_dates_and_second_ids_are_left_out_with_a_notice(table):
    body = "".join(
        f's{i},{i % 3},2024-01-{i + 1:02},"note {i},\nmore",{900 + i},{"mf"[i % 2]}\n' for i in range(12)
    )
    with pytest.warns(ViewfoldWarning) as notices:
        frame = table("id,dose,seen,note,record_id,sex\n" + body)
    assert list(frame.columns) == ["dose", "note", "sex"]
    assert all(f'"{name}"' in str([str(n.message) for n in notices]) for name in ("seen", "record_id"))


def test_none_is_a_category_among_words_and_a_gap_among_numbers(table):
    assert list(table(rows(["None", "drug", "None"]))["b"]) == ["None", "drug", "None"]
    assert table(rows(["None", 2, 3]))["b"].isna().tolist() == [True, False, False]
    assert list(table(rows(["NA", "EU"]), not_missing="NA")["b"]) == ["NA", "EU"]


@pytest.mark.parametrize("options", [{}, {"index": False}, {"index": False, "header": False}])
def test_a_frame_without_ids_loses_no_row_or_column(table, options):
    values = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_array_equal(table(pd.DataFrame(values).to_csv(**options)), values)


def test_a_gzipped_table_reads_like_the_plain_one(tmp_path):
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(b"id\ta\ns1\t1\ns2\t2\n"))
    assert vf.read(tmp_path / "t.tsv.gz")["t"]["a"].to_dict() == {"s1": 1, "s2": 2}


def test_output_is_never_a_formula_and_reads_back_unchanged(tmp_path):
    ids = ["=1+1", "@a", "-x1", "'=b", "-5", "+", "'plain", "+49 1"]
    (tmp_path / "t.csv").touch()
    append_csv(tmp_path / "t.csv", pd.DataFrame({"id": ids, "=c": ["-/-", "+"] * 4, "n": -1.5}))
    written = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert {cell for row in written for cell in row if cell[0] in "=+-@"} == {"-5", "+", "-1.5"}
    frame = vf.read(tmp_path / "t.csv")["t"]
    assert list(frame.index) == ids
    assert list(frame["=c"]) == ["-/-", "+"] * 4


def test_every_collected_spelling_reads_as_expected(extra_data):
    folder = extra_data / "files" / "tables"
    needed = {
        "na_odd.csv": {"missing": ["?", ".", "-", "n.d."]},
        "footer.csv": {"skip_footer": 1},
        "thousands_de.csv": {"thousands": "."},
    }
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        frame = vf.read({"t": folder / name}, **needed.get(name, {}))["t"]
        assert (list(frame.index), list(frame.columns)) == (expected["ids"], expected["columns"]), name
        np.testing.assert_array_equal(frame.to_numpy(float), np.array(expected["values"], dtype=float), name)


@given(
    st.lists(
        st.tuples(st.text('a ,"\né]', max_size=4), st.floats(), st.floats(width=32), st.integers(-9, 9)),
        max_size=6,
    )
)
def test_written_tables_hold_what_pandas_would_write(tmp_path_factory, rows):
    table = pd.DataFrame(rows, columns=["id", "wide", "narrow,", "whole"])
    table = table.astype({"wide": float, "narrow,": np.float32, "whole": np.int8}).assign(
        kind=table["id"].replace("a", None).astype("category"),
        other=pd.Categorical(table["whole"].where(table["whole"] > 0).astype("Int64")),
        flag=table["whole"] > 0,
    )
    path = tmp_path_factory.mktemp("written") / "t.csv"
    path.touch()
    append_csv(path, table[:2])
    append_csv(path, table[2:])

    def parsed(text):
        cells = list(csv.reader(io.StringIO(text)))
        return cells[0], [[r[0], r[1] and float(r[1]), r[2] and np.float32(r[2]), *r[3:]] for r in cells[1:]]

    assert parsed(path.read_text(encoding="utf-8")) == parsed(table.to_csv(index=False))
