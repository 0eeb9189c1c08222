import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from chernoff_lab.files import read_losses, table, text

LOSSES = np.random.default_rng(0).exponential(size=(12, 3))
FRAME = pd.DataFrame(LOSSES, columns=["a", "b", "c"])
PLAIN = pd.DataFrame(LOSSES)
ABC, COUNTED = ("a", "b", "c"), ("0", "1", "2")
CLEAN = FRAME.to_csv(index=False)
BODY = FRAME.to_csv(index=False, header=False)
IDS = [40, 7, 93, 12, 5, 61, 28, 77, 3, 54, 19, 86]
WORDS = [f"img {i}" for i in IDS]


@pytest.fixture
def read(tmp_path):
    def read(content, name="losses.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_losses(path, **options)

    return read


def saved(save, array, **options):
    buffer = io.BytesIO()
    save(buffer, array, **options)
    return buffer.getvalue()


CLEAR = {
    "header": (CLEAN, ABC),
    "no header": (BODY, None),
    "tabs": (FRAME.to_csv(sep="\t"), ABC),
    "pandas defaults": (PLAIN.to_csv(), COUNTED),
    "pandas without index": (PLAIN.to_csv(index=False), COUNTED),
    "pandas without header": (PLAIN.to_csv(header=False), None),
    "pandas with spaces": (PLAIN.to_csv(sep=" "), COUNTED),
    "saved twice": (PLAIN.reset_index(names="Unnamed: 0").to_csv(), COUNTED),
    "shuffled index": (PLAIN.set_axis(IDS).to_csv(), COUNTED),
    "row names": (FRAME.set_axis(WORDS).to_csv(index_label="image"), ABC),
    "row names alone": (FRAME.set_axis(WORDS).to_csv(header=False), None),
    "id last": (FRAME.assign(Example_ID=IDS).to_csv(index=False), ABC),
    "settings with index": (FRAME.to_csv(header=["0.01", "0.1", "1"]), ("0.01", "0.1", "1")),
    "write.csv": (FRAME.set_axis(map(str, range(1, 13))).to_csv(quoting=2), ABC),
    "write.table": (FRAME.set_axis(WORDS).to_csv(sep=" ", quoting=2, index_label=False), ABC),
    "savetxt": (saved(np.savetxt, LOSSES), None),
    "savetxt header": (saved(np.savetxt, LOSSES, header="run 3\na b c", footer="end"), ABC),
    "savetxt aligned": (saved(np.savetxt, LOSSES, fmt="%28.18e"), None),
    "excel": ("\ufeff" + CLEAN.replace("\n", ",,\r\n") + ",,,,\r\n", ABC),
    "decimal commas": (FRAME.to_csv(index=False, sep=";", decimal=","), ABC),
    "quoted decimal commas": (FRAME.to_csv(index=False, decimal=","), ABC),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), ABC),
    "title": ("Losses,,\nseed,3,\n,,\n" + CLEAN, ABC),
    "title alone": ("Losses of run 3\n\n" + BODY, None),
    "title above numbers": ("Losses\n" + PLAIN.to_csv(), COUNTED),
    "empty rows": (CLEAN.replace("\n", "\n\n"), ABC),
    "margin": ("".join(f",{line}\n" for line in CLEAN.splitlines()), ABC),
    "padding": (CLEAN.replace(",", " , "), ABC),
    "wrapped name": ('"a\na",b,c\n' + BODY, ("aa", "b", "c")),
}


@pytest.mark.parametrize("case", CLEAR)
def test_a_clear_file_gives_the_clean_result(read, case):
    content, names = CLEAR[case]
    matrix = read(content, "LOSSES.CSV")
    np.testing.assert_array_equal(np.asarray(matrix), LOSSES, strict=True)
    assert matrix.names == names


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("0,1\n1,1\n0,0\n", {"header": False}, [[0, 1], [1, 1], [0, 0]]),
        ("0,1\n1,1\n0,0\n", {"header": True}, [[1, 1], [0, 0]]),
        ("0\n0.5\n0.7\n", {"header": True}, [[0.5], [0.7]]),
        ("0,1,2\n3,0,1\n3,2,2\n", {"header": False}, [[0, 1, 2], [3, 0, 1], [3, 2, 2]]),
        ("0.001,0.01,0.1\n" + BODY, {"header": True}, LOSSES),
        ("16,50,200\n" + BODY, {"header": True}, LOSSES),
        ("base,0.5,0.7\n" + BODY, {"header": True}, LOSSES),
        ("0,0,0\n1,1,0\n", {"index": False}, [[0, 0, 0], [1, 1, 0]]),
        (FRAME.to_csv(index_label="step"), {"index": True}, LOSSES),
        (FRAME.set_axis(IDS).to_csv(header=False), {"index": True}, LOSSES),
        ("model,loss\na,0.5\nb,0.2\na,0.7\n", {"index": True}, [[0.5], [0.2], [0.7]]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, options, expected):
    (option,) = options
    with pytest.raises(ValueError, match=rf"line \d.*{option}=True \(--{option}\).*--no-{option}"):
        read(content)
    np.testing.assert_array_equal(read(content, **options).values, expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("1,0\n0,1\n1,1\n", [[1, 0], [0, 1], [1, 1]]),
        ("3,1,4\n2,0,4\n7,2,2\n", [[3, 1, 4], [2, 0, 4], [7, 2, 2]]),
        ("a,b\nTrue,FALSE\nfalse,TRUE\n", [[1, 0], [0, 1]]),
        ("my loss\n0.5\n0.25\n\n", [[0.5], [0.25]]),
        ('"x"\n"1" 0.5\n"2" 0.25\n', [[0.5], [0.25]]),
        (",0\n0,0.5\n1,0.25\n", [[0.5], [0.25]]),
        ("sep=;\n0,5\n0,25\n", [[0.5], [0.25]]),
        ("0.5,0.25", [[0.5, 0.25]]),
        (".5,-.25\n+1.5,1E-3\n", [[0.5, -0.25], [1.5, 0.001]]),
    ],
)
def test_small_files(read, content, expected):
    assert read(content).values.tolist() == expected


@pytest.mark.parametrize("cell", ["", "NaN", "NA", "inf", "-Inf", "#N/A", "#DIV/0!", "1e999", "5%"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 2), (4, 0), (11, 1)])
@pytest.mark.parametrize("header", [False, True])
def test_a_bad_cell_is_refused_with_its_place(read, cell, row, column, header):
    frame = FRAME.astype(object)
    frame.iloc[row, column] = cell
    place = rf"row {row + 1} \(line {row + 1 + header}\), column {column + 1}"
    with pytest.raises(ValueError, match=place):
        read(frame.to_csv(index=False, header=header))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no line holds losses"),
        ("id\n1\n2\n", "no model is left"),
        ("a\n0.5\n\n0.7\n", "line 3, column 1 is empty"),
        ('a\n0.5\n""\n', "line 3, column 1 is empty"),
        ("NA,NA\n0.5,0.7\n", "column 1 is 'NA'"),
        ("a,b\n5%,0.5\n7%,0.7\n", "is '5%'"),
        ("a,b\n0.5,0.7\n0.1\n0.2,0.3\n", "line 3 has 1 cell"),
        ("a,b\n0,5,0,7\n0,1,0,2\n", "line 1 has 2 cell"),
        ('a,b\n0.5,"0.7\n0.1,0.2\n', "line 2 leaves a quote open"),
        ("loss\n0,5\n0,25\n", "decimal comma"),
        ("0,5\n1\n0,25\n", "decimal comma"),
        ("a\tb\n1,234\t5\n7\t5\n", "'1,234'.*thousands"),
        ("a;b\n0,5;1.234\n", "'1.234'"),
        (FRAME.to_csv() + "Mean,1,1,1\n", "line 14.*summary"),
        (FRAME.set_axis(WORDS).to_csv() + "Total,9,9,9\n", "line 14.*summary"),
        (CLEAN + ",".join(map(str, LOSSES.sum(axis=0))), "line 14.*total"),
        (CLEAN + ",".join(map(str, LOSSES.mean(axis=0).round(3))), "line 14.*mean"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_refusal_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=r"losses\.csv: .*" + message):
        read(content)


def test_paths_and_options(tmp_path, read):
    with pytest.raises(ValueError, match="does not exist"):
        read_losses(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="not a file"):
        read_losses(tmp_path)
    with pytest.raises(ValueError, match=r"'\.xlsx' is not one of"):
        read(CLEAN, "losses.xlsx")
    with pytest.raises(ValueError, match="header=0"):
        read(CLEAN, header=0)


@pytest.mark.parametrize("array", [LOSSES[:, 0], LOSSES > 1, LOSSES.astype(">f4"), LOSSES.T])
def test_npy(read, array):
    expected = array.astype(float).reshape(len(array), -1)
    np.testing.assert_array_equal(
        read(saved(np.save, array), "a.npy").values, expected, strict=True
    )


HUGE = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
BAD_NPY = {
    "nothing is unpickled": saved(np.save, LOSSES.astype(object)),
    "not a whole NPY": pickle.dumps(LOSSES),
    "numpy.save": saved(np.save, LOSSES)[:-8],
    "complex128": saved(np.save, LOSSES + 0j),
    "shape": saved(np.save, LOSSES[None]),
    "no rows": saved(np.save, LOSSES[:0]),
    "row 2, column 1 is 'inf'": saved(np.save, [0.5, np.inf]),
    "past the limit": saved(np.lib.format.write_array_header_1_0, HUGE),
    "index=True": saved(np.save, FRAME[:5].reset_index().to_numpy()),
    "header=True": saved(np.save, np.vstack([range(3), LOSSES])),
}


@pytest.mark.parametrize("message", BAD_NPY)
def test_bad_npy(read, message):
    with pytest.raises(ValueError, match=message):
        read(BAD_NPY[message], "a.npy")


@pytest.mark.parametrize("labels", [range(12), IDS, WORDS, LOSSES[:, 0]])
def test_parquet_leaves_out_the_pandas_index(read, labels):
    frame = FRAME.set_axis(pd.Index(labels, name="key") if labels is IDS else labels)
    matrix = read(frame.to_parquet(), "a.parquet")
    np.testing.assert_array_equal(matrix.values, LOSSES)
    assert matrix.names == ABC


def test_bad_parquet(read):
    with pytest.raises(ValueError, match=r"row 2, column 1 \('a'\) is empty"):
        read(pd.DataFrame({"a": [0.5, None]}).to_parquet(), "a.parquet")
    for content in (FRAME.to_parquet()[:-9], pd.DataFrame({"a": [[0.5]]}).to_parquet()):
        with pytest.raises(ValueError, match="not a Parquet table"):
            read(content, "a.parquet")


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}, {"lineterminator": ",,\r\n"}, {"sep": " "}]
)
@pytest.mark.parametrize("labels", [range(8000), [f"é{i}" for i in range(8000)]])
def test_a_long_file(read, options, labels):
    losses = np.random.default_rng(1).exponential(size=(8000, 3))
    frame = pd.DataFrame(losses, index=labels)
    content = frame.to_csv(**options)
    assert len(content) > text.HEAD_BYTES
    np.testing.assert_array_equal(read(content).values, losses)
    np.testing.assert_array_equal(read(content.replace("\n", "\n\n")).values, losses)
    for bad in (np.inf, np.nan):
        frame.iloc[7000, 1] = bad
        with pytest.raises(ValueError, match=r"row 7001 \(line 7002\), column 3"):
            read(frame.to_csv(na_rep="NA", **options))


def test_a_long_column_with_a_gap(read, monkeypatch):
    rows = [f"0.{i}5" for i in range(100, 160)]
    monkeypatch.setattr(text, "HEAD_BYTES", 7 * 40)
    for gap in range(37, 45):
        with pytest.raises(ValueError, match=f"line {gap + 1}, column 1 is empty"):
            read("\n".join([*rows[:gap], "", *rows[gap:]]))


def test_size_limits(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELLS", 35)
    for content, name in ((CLEAN, "a.csv"), (FRAME.to_parquet(), "a.parquet")):
        with pytest.raises(ValueError, match="limit of 35 cells"):
            read(content, name)
    monkeypatch.setattr(text, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 100 for text"):
        read(CLEAN)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    losses=arrays(
        float,
        st.tuples(st.integers(1, 6), st.integers(1, 4)),
        elements=st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 3),
    ),
    dialect=st.sampled_from([(",", "."), ("\t", "."), (";", ","), (" ", ".")]),
    header=st.booleans(),
    index=st.booleans(),
)
def test_floats_round_trip_exactly(tmp_path_factory, losses, dialect, header, index):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    separator, decimal = dialect
    pd.DataFrame(losses).to_csv(path, sep=separator, decimal=decimal, header=header, index=index)
    try:
        values = read_losses(path, header=header, index=index).values
    except ValueError as error:
        assert "decimal comma or two" in str(error) or "of the rows above" in str(error)
    else:
        assert values.shape == losses.shape
        assert values.tobytes() == losses.tobytes()
