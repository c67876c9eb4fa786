"""Arrow's rarer types, as pyarrow writes them, arrive with their values."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather
from test_import import query_rows

CASES = {
    "infinity": (pa.array([float("-inf"), 1.5]), ["-Infinity", 1.5]),
    "decimal ids": (
        pa.array([Decimal(12345678901234567891), Decimal(2**53 + 1)], pa.decimal128(38, 0)),
        ["12345678901234567891", 2**53 + 1],
    ),
    "a vector with a hole": (pa.array([[1.0, None]], pa.list_(pa.float32())), ["[1.0,null]"]),
    "runs": (pa.RunEndEncodedArray.from_arrays([2, 3], [5, None]), [5, 5, None]),
    "list view": (pa.array([["a, b"], []], pa.list_view(pa.string())), ['["a, b"]', "[]"]),
    "map": (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), ['{"a":1}', None]),
    "dictionary": (pa.array(["a", None, "b", "a"]).dictionary_encode(), ["a", None, "b", "a"]),
    "decimal fraction": (pa.array([Decimal("1.25")], pa.decimal256(40, 2)), [1.25]),
    "instant": (pa.array([1500], pa.timestamp("ms", "Europe/Paris")), ["1970-01-01T00:00:01.500Z"]),
    "local time": (pa.array([86_400], pa.timestamp("s")), ["1970-01-02T00:00:00"]),
    "date": (pa.array([31], pa.date32()), ["1970-02-01"]),
    "time of day": (pa.array([3661], pa.time32("s")), ["01:01:01"]),
    "duration": (pa.array([90], pa.duration("s")), ["PT90S"]),
    "interval": (pa.array([(1, 2, 3 * 10**9)], pa.month_day_nano_interval()), ["P1M2DT3S"]),
    "struct": (pa.array([{"a": 1, "b": ["x"]}]), ['{"a":1,"b":["x"]}']),
}


@pytest.mark.parametrize("name", CASES)
def test_arrow_values_are_imported(tmp_path: Path, name: str) -> None:
    array, expected = CASES[name]
    feather.write_feather(pa.table({"x": array}), tmp_path / "t.arrow")
    rows = query_rows(tmp_path, "COPY t FROM 't.arrow'; SELECT x FROM t")
    assert [row["x"] for row in rows] == expected
