"""Data frames into and out of a database."""

import csv
import datetime
import decimal
import random
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import colloq

TIME = datetime.datetime.fromisoformat("1969-03-04T05:06:07.000008")
#: Each type that comes back as it went in.
EXACT = pa.table(
    {
        "integer": pa.array([2**63 - 1, None, -(2**63)]),
        "real": pa.array([0.1, None, float("-inf")]),
        "text": pa.array(["é\0😀", None, ""]),
        "bytes": pa.array([b"\0\0\x80?", None, b""]),
        "vector": pa.array([[0.5, -1.0], None, [2.0, 0.25]], pa.list_(pa.float32())),
        "flag": pa.array([True, None, False]),
        "date": pa.array([TIME.date(), None, datetime.date(9999, 12, 31)]),
        "time": pa.array([TIME, None, TIME.replace(microsecond=0)], pa.timestamp("us")),
        "instant": pa.array([1_700_000_000_123_456_789, None, -1], pa.timestamp("ns", "Europe/Oslo")),
        "empty": pa.array([None] * 3, pa.float64()),
        "int8": pa.array([-128, None, 127], pa.int8()),
        "uint32": pa.array([2**32 - 1, None, 0], pa.uint32()),
        "uint64": pa.array([2**64 - 1, None, 7], pa.uint64()),
        "float32": pa.array([0.1, None, -3e38], pa.float32()),
        "decimal": pa.array([decimal.Decimal("-0.05"), None, decimal.Decimal(12_000)], pa.decimal128(38, 2)),
        "long_id": pa.array([decimal.Decimal(10**30 + 1), None, decimal.Decimal(-1)], pa.decimal128(38, 0)),
        "time_of_day": pa.array([TIME.time(), None, datetime.time()], pa.time64("us")),
        "duration": pa.array([-500, None, 90_000_000_001], pa.duration("us")),
        "no_duration": pa.array([0, None, 1], pa.duration("ms")),
        "list": pa.array([[0.1, None], None, []]),
        "pair": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int16(), 2)),
        "messages": pa.array([[{"role": "user", "it's": TIME, "data": b"\xff"}, None], None, [{"role": ""}]]),
    }
)


def select_all(db: colloq.Connection, frame: object) -> colloq.Result:
    db.register("frame", frame)
    return db.sql("SELECT * FROM frame")


@pytest.mark.parametrize("row_count", [0, 3])
def test_pyarrow_round_trips(db: colloq.Connection, row_count: int) -> None:
    table = EXACT.slice(0, row_count)
    assert select_all(db, table).arrow() == table


def test_polars_round_trips(db: colloq.Connection) -> None:
    frame = pl.DataFrame(EXACT)
    assert_frame_equal(select_all(db, frame).pl(), frame)


def test_pandas_round_trips(db: colloq.Connection) -> None:
    nullable_types = {
        pa.bool_(): pd.BooleanDtype(),
        pa.int8(): pd.Int8Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.uint32(): pd.UInt32Dtype(),
        pa.uint64(): pd.UInt64Dtype(),
    }
    frame = EXACT.drop_columns("pair").to_pandas(types_mapper=nullable_types.get)
    pd.testing.assert_frame_equal(select_all(db, frame).df(), frame)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([-3], pa.int8()), -3),
        (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
        (pa.array([0.5], pa.float32()), 0.5),
        (pa.array([float("nan")]), None),
        (pa.array([decimal.Decimal("1.25")]), 1.25),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array([[1, 2]]), "[1,2]"),
        (pa.array([{"a": "b"}]), '{"a":"b"}'),
        (pa.array([datetime.time(1, 2, 3)]), "01:02:03"),
        (pa.array([datetime.timedelta(seconds=90)]), "PT90S"),
    ],
)
def test_other_types_become_sql_values(db: colloq.Connection, array: pa.Array, expected: object) -> None:
    assert select_all(db, pa.table({"x": array})).fetchall() == [(expected,)]


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("date", "never", "1969-03-04"),
        ("flag", 2, 1),
        ("int8", 128, -128),
        ("uint32", -1, 2**32 - 1),
        ("decimal", 0.125, -0.05),
        ("duration", "PT0.0000001S", "-PT0.0005S"),
        ("list", '["a"]', "[0.1,null]"),
        ("pair", "[1]", "[1,2]"),
    ],
)
def test_a_value_is_not_forced_into_the_original_type(
    db: colloq.Connection, column: str, value: object, expected: object
) -> None:
    db.register("frame", EXACT)
    result = db.sql(f"SELECT {column} FROM frame WHERE flag UNION ALL SELECT :value", value=value).arrow()
    assert result.to_pydict() == {column: [expected, value]}


def test_maps_round_trip_and_restored_types_are_exported(db: colloq.Connection, tmp_path: Path) -> None:
    table = EXACT.append_column("map", pa.array([[(7, "a"), (-1, None)], None, []], pa.map_(pa.int32(), pa.string())))
    assert select_all(db, table).arrow() == table
    db.sql("COPY (SELECT * FROM frame) TO :path", path=tmp_path / "frame.parquet")
    assert pq.read_table(tmp_path / "frame.parquet").to_pylist() == table.to_pylist()


def test_a_rounded_decimal_does_not_come_back_as_a_decimal(db: colloq.Connection) -> None:
    table = pa.table({"x": [decimal.Decimal("0.12345678901234567890")]})
    assert select_all(db, table).arrow().to_pydict() == {"x": [0.12345678901234568]}


def test_sliced_batches_join_as_in_pandas(db: colloq.Connection) -> None:
    rng = random.Random(0)
    # Without an index, the join would compare 10 billion pairs.
    left, right = (pa.table({"key": rng.choices(range(10**5), k=10**5), name: range(10**5)}) for name in "ab")
    db.register("left side", pa.concat_tables([left.slice(0, 7), left.slice(7, 0), left.slice(7)]))
    db.register("r", right)
    expected = left.to_pandas().merge(right.to_pandas()).sort_values(["a", "b"], ignore_index=True)
    pd.testing.assert_frame_equal(db.sql('SELECT * FROM "left side" JOIN r USING (key) ORDER BY a, b').df(), expected)


@pytest.mark.parametrize("source", ["'frame'", "(SELECT * FROM frame)", "(SELECT * FROM frame WHERE true)"])
def test_a_frame_imports_as_its_csv_does(db: colloq.Connection, tmp_path: Path, source: str) -> None:
    frame = pd.DataFrame(
        {"dialogue": [7, 7, 8], "position": [2, 1, 1], "speaker": list("aba"), "text": ["Fine", 'a "b"', "Hi"]}
    )
    frame.to_csv(tmp_path / "turns.csv", index=False, quoting=csv.QUOTE_ALL)
    db.register("frame", frame)
    db.sql(f"CALL import_corpus('a', {source}); CALL import_corpus('b', :path)", path=tmp_path / "turns.csv")
    query = "SELECT dialogue, position, speaker, text FROM utterances WHERE corpus = :corpus"
    expected = [("7", 1, "b", 'a "b"'), ("7", 2, "a", "Fine"), ("8", 1, "a", "Hi")]
    assert db.sql(query, corpus="a").fetchall() == db.sql(query, corpus="b").fetchall() == expected


def test_a_command_reads_a_registered_table_as_a_query(db: colloq.Connection, tmp_path: Path) -> None:
    db.register("frame", pa.table({"label": ["first", "second"], "value": [1, 2]}))
    (svg,) = db.sql("CALL plot(:path, (SELECT * FROM frame), kind => 'bar')", path=tmp_path / "a.svg").plots
    assert "second" in svg


def test_a_name_is_replaced_or_dropped_but_hides_no_table(db: colloq.Connection) -> None:
    for value in 1, 2:
        assert select_all(db, pa.table({"x": [value]})).fetchall() == [(value,)]
    with pytest.raises(colloq.InvalidInputError, match="'Utterances' already"):
        db.register("Utterances", EXACT)
    db.register("frame", EXACT)
    db.sql("DROP VIEW frame; CREATE TABLE frame AS SELECT 1 AS dialogue, 'a' AS speaker, 'Hi' AS text")
    db.sql("CALL import_corpus('c', (SELECT * FROM frame))")
    assert db.sql("SELECT text FROM utterances").fetchall() == [("Hi",)]
    with pytest.raises(TypeError, match="__arrow_c_stream__"):
        db.register("rows", [(1, 2)])


def test_the_table_keeps_its_frame_alive(db: colloq.Connection) -> None:
    frame = pd.DataFrame({"x": ["a", "b"]})
    db.register("frame", frame)
    del frame
    assert db.sql("SELECT group_concat(x) FROM frame").fetchone() == ("a,b",)


def test_instants_sort_in_order_and_equal_their_parameters(db: colloq.Connection) -> None:
    texts = ["2024-01-01 10:00:00", "2024-01-01 10:00:00.5", "2024-01-01 10:00:00.5001"]
    instants = pd.to_datetime(texts, format="ISO8601", utc=True).as_unit("us").tz_convert("Asia/Tokyo")
    db.register("frame", pd.DataFrame({"n": [0, 1, 2], "t": instants, "naive": instants.tz_localize(None)}))
    assert db.sql("SELECT n FROM frame ORDER BY t").fetchall() == [(0,), (1,), (2,)]
    naive = instants.tz_localize(None).as_unit("ns").to_numpy()[0]
    query = "SELECT n FROM frame WHERE t = :t OR naive = :naive"
    assert db.sql(query, t=instants[1], naive=naive).fetchall() == [(0,), (1,)]


@pytest.mark.parametrize("ids", [[1, 2, 3], [3, 1, 4]])
def test_only_a_named_index_is_a_column(db: colloq.Connection, ids: list[int]) -> None:
    frame = pd.DataFrame({"x": list("abc")}, index=ids)
    assert select_all(db, frame).columns == ["x"]
    assert select_all(db, frame.rename_axis("id")).df().to_dict("list") == {"id": ids, "x": list("abc")}


def test_types_that_arrow_lacks_are_read(db: colloq.Connection) -> None:
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2024-02"], freq="M")})
    assert select_all(db, frame).fetchall() == [("2024-02-01T00:00:00",)]
    assert frame.dtypes.iloc[0] == "period[M]"
    polars_frame = pl.DataFrame({"a": [None], "b": pl.Series([2**100], dtype=pl.Int128)})
    assert select_all(db, polars_frame).fetchall() == [(None, str(2**100))]
