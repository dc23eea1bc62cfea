import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nngpverify import InputError
from nngpverify.cli.tables.delimited import read_delimited
from nngpverify.cli.tables.reading import read_inputs, read_split

X = [[1.5, -2.25, 3.0], [0.125, 4.0, 1234.5]]
ROWS = "1.5,-2.25,3\n0.125,4,1234.5\n"
EUROPEAN = "1,5;-2,25;3\n0,125;4;1234,5\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="x.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return save


def parsed(text):
    return read_delimited(io.StringIO(text), lambda names: list(range(len(names))), None)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r").rstrip(),
        ROWS.replace("\n", "\n \n,,\n"),
        ROWS.replace("\n", ",\n"),
        ROWS.replace(",", ", "),
        ROWS.replace(",", ",\t"),
        ROWS.replace(",", "\t"),
        ROWS.replace(",", "   "),
        ROWS.replace("-", "\u2212"),
        re.sub(r"[-.\d]+", r'"\g<0>"', ROWS),
        EUROPEAN,
        EUROPEAN.replace(";", " "),
        EUROPEAN.replace(";", "\t"),
        '"1,5","-2,25",3\n"0,125",4,"1234,5"\n',
        "sep=;\na;b;c\n" + EUROPEAN,
        "Run 3, March\n\na,b,c\n(m),(m),(kg)\n" + ROWS,
        "Run 3\n" + ROWS,
        "Exported,2024-01-31,\nRows,2,\n,,\nx1,x2,x3\n" + ROWS,
        "Run 3 of 4\nx1 x2 x3\n" + ROWS.replace(",", " "),
        'a,"b\n(two lines)",c\n' + ROWS,
        'Pipes of 5" bore\na,b,c\n' + ROWS,
        f"```csv\n# a comment\n{ROWS}# the end\n```\n",
    ],
)
def test_text_as_people_save_it(saved, text):
    assert read_inputs(saved(text)).tolist() == X


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("1,2,3", [[1, 2, 3]]),
        ("x\n1.5\n2\n", [[1.5], [2]]),
        ("sep=;\nx\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("1.125;2.375\n", [[1.125, 2.375]]),
        ("1.250,2\n", [[1.25, 2]]),
        ("1,234;2\n0,5;3\n", [[1.234, 2], [0.5, 3]]),
    ],
)
def test_small_tables(text, expected):
    assert parsed(text).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,\n", "row 4, column 2 ('b') is empty"),
        ("1\t\t2\n3\t4\t5\n", "row 1, column 2 is empty"),
        ("1,2,\n3,4,5\n", "row 1, column 3 is empty"),
        ("a,b,c\n1,2,\n3,4,\n", "row 2, column 3 ('c') is empty"),
        ('x\n1.5\n""\n2.5\n', "row 3, column 1 ('x') is empty"),
        ("1,2,cat\n3,4,dog\n", "row 1, column 3 is 'cat'"),
        ("cat,1\ndog,2\n", "row 1, column 1 is 'cat'"),
        ("oops,2,3\n" + ROWS, "row 1, column 1 is 'oops'"),
        ("n/a,n/a,n/a\n" + ROWS, "row 1, column 1 is 'n/a'"),
        ("x\noops\n2\n3\n", "row 2, column 1 is 'oops'"),
        ("(1.5)\n2\n3\n", "row 1, column 1 is '(1.5)'"),
        (ROWS + "#N/A,1,2\n", "row 3, column 1 is '#N/A'"),
        (ROWS + "1e999,1,2\n", "not a finite number"),
        (ROWS + "1_0,1,2\n", "not a plain number"),
        (ROWS + "1,2\n" + ROWS, "row 3 has 2 cells, but other rows have 3"),
        ("2,3\n" + ROWS, "row 1 has 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names, but the rows below have 4 cells"),
        ("1,234;2\n5;6,789\n", "decimals or thousands"),
        ("1.250;2\n5;6\n", "decimals or thousands"),
        ("1,250\t2,375\n", "decimals or thousands"),
        ('""\n1.5\n2.5\n', "row 1, column 1 is empty"),
        ("1.234;0,5\n2;3\n", "one decimal mark"),
        ('"1,234.5",2\n3,4\n', "without thousands separators"),
        ("x\n1,5\n2,5\n", "two columns, or one with a decimal comma"),
        ("1,05\n2,5\n", "two columns, or one with a decimal comma"),
        ('"a" "b"\n"1" 0.5 2\n"2" 1.5 3\n', "row labels"),
        ('1,"2\n3,4\n', "never closed"),
        ("a,b\n", "no row of numbers"),
        ("\n\n", "empty"),
        (ROWS.encode("utf-16"), "not UTF-8"),
        (ROWS.encode("utf-16-le"), "not UTF-8"),
        (("größe,b,c\n" + ROWS).encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(saved, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_inputs(saved(text))


@pytest.mark.parametrize(
    ("row", "last", "message"),
    [
        ("1.5,2", "3,", "column 2 is empty"),
        ("1.5,2", "3,nan", "column 2 is 'nan'"),
        ("1.5,2", "3,4,5", "has 3 cells"),
        ("1.5;2", "3;4,5", "column 2 is '4,5'"),
        ("1,5;2", "3;4.500", "column 2 is '4.500'"),
    ],
)
def test_a_fault_far_down_is_found(row, last, message):
    assert parsed(f"{row}\n" * 25_000).sum(axis=0).tolist() == [37_500, 50_000]
    with pytest.raises(InputError, match=f"row 25001,? {message}"):
        parsed(f"{row}\n" * 25_000 + last)


def test_what_pandas_writes_by_default_is_not_misread(saved):
    frame = pd.DataFrame(np.add(X, 0.1))
    with_index, without = saved(frame.to_csv(), "a.csv"), saved(frame.to_csv(index=False))
    with pytest.raises(InputError, match="--columns 2-"):
        read_inputs(with_index)
    with pytest.raises(InputError, match="--header or --no-header"):
        read_inputs(without)
    assert np.array_equal(read_inputs(with_index, "2-"), frame)
    assert np.array_equal(read_inputs(without, header=True), frame)
    assert len(read_inputs(without, header=False)) == 3


def test_columns_by_name_and_position(saved):
    path = saved('id,a,B,c\n"x, y",1.5,-2.25,3\nz,0.125,4,1234.5\n')
    for selection in ("a,b,c", "2-4", "2, B, 4-"):
        assert read_inputs(path, selection).tolist() == X
    assert read_inputs(path, "c,a").tolist() == [[3, 1.5], [1234.5, 0.125]]
    assert read_inputs(saved("# a b\n1 2\n", "savetxt.txt"), "b").tolist() == [[2]]
    for selection in ("d", "0", "5", "3-2", ""):
        with pytest.raises(InputError, match="positions 1 to 4"):
            read_inputs(path, selection)


def test_numpy_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.float32(X))
    np.savez("one.npz", X)
    np.savez_compressed("xy.npz", X=X, y=[7, 8])
    np.savez("two.npz", a=X, b=[1])
    for path in ("x.npy", "one.npz", "xy.npz", "two.npz:a"):
        assert read_inputs(path).tolist() == X
    split = read_split("xy.npz", "x.npy")
    assert (split.x_train.tolist(), split.y_train.tolist(), split.y_test) == (X, [[7], [8]], None)

    np.save("objects.npy", np.array([[{}]]))
    np.save("nan.npy", [[1, np.nan]])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "xy.npz").read_bytes()[:99])
    for path, message in {
        "two.npz": "FILE.npz:NAME",
        "two.npz:b": "2-D",
        "objects.npy": "never loaded",
        "nan.npy": "row 1, column 2",
        "cut.npz": "damaged",
        "absent.npy": "No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            read_inputs(path)


@pytest.mark.parametrize(
    ("test", "y_test"),
    [("a,y,b\n4,5,6", [[5]]), ("b,y,a\n6,5,4", [[5]]), ("b,a\n6,4", None), ("4,6", None)],
)
def test_test_columns_follow_the_training_file(saved, test, y_test):
    split = read_split(saved("a,y,b\n1,2,3\n", "train.csv"), saved(test), target="y")
    assert (split.x_train.tolist(), split.y_train.tolist()) == ([[1, 3]], [[2]])
    assert split.x_test.tolist() == [[4, 6]]
    assert (split.y_test if y_test is None else split.y_test.tolist()) == y_test


def test_a_split_that_does_not_fit_is_refused(saved):
    train = saved("a,b,y\n1,2,3\n", "train.csv")
    for test, columns, message in [
        ("a,c\n1,2", None, "no column 'b'"),
        ("1", None, "it has 1 columns"),
        ("1,2", "a,y", "both an input and a target"),
    ]:
        with pytest.raises(InputError, match=message):
            read_split(train, saved(test), columns)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from([*'01,.;\t "\n\n#-ae|', "sep=", "nan", "1.5", "\xa0"])))
def test_any_text_gives_finite_numbers_or_a_message(parts):
    try:
        table = parsed("".join(parts))
    except InputError:
        return
    assert table.size
    assert np.isfinite(table).all()
