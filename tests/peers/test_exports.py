"""Other tools read what colloq writes: pyarrow, pandas, polars, DuckDB and the sqlite3 shell."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TYPED = """
CREATE TABLE t (id TEXT, n INTEGER, x, v, raw BLOB, mixed);
INSERT INTO t VALUES ('007', 9007199254740993, NULL, vec('[1, 0.5]'), x'0000803f', 0.1),
    ('café "a",' || char(10) || 'b', 2, 1, NULL, NULL, vec('[2]')),
    ('', 3, 2.5, vec('[3]'), x'01', NULL);
"""
VECTOR = pa.list_(pa.float32())
TYPES = [pa.string(), pa.int64(), pa.float64(), VECTOR, pa.binary(), pa.float64(), VECTOR]
VALUES: dict[str, list[Any]] = {
    "id": ["007", 'café "a",\nb', ""],
    "n": [9007199254740993, 2, 3],
    "x": [None, 1.0, 2.5],
    "v": [[1.0, 0.5], None, [3.0]],
    "raw": [b"\x00\x00\x80\x3f", None, b"\x01"],
    "mixed": [0.1, None, None],
    "mixed_vector": [None, [2.0], None],
}
columnar = pytest.mark.parametrize("extension", ["arrow", "parquet"])


def run_colloq(directory: Path, sql: str) -> bytes:
    return subprocess.check_output([os.environ["COLLOQ"], "--json", "test.db", sql], cwd=directory)


def export_relation(directory: Path, setup: str, relation: str, extension: str) -> Path:
    run_colloq(directory, f"{setup} COPY {relation} TO 'out.{extension}'")
    return directory / f"out.{extension}"


def read_arrow(path: Path) -> pa.Table:
    return pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()


@columnar
def test_pyarrow_reads_exports(tmp_path: Path, extension: str) -> None:
    table = read_arrow(export_relation(tmp_path, TYPED, "t", extension))
    table.validate(full=True)
    assert table.schema.types == TYPES
    assert table.to_pydict() == VALUES


@columnar
def test_pandas_reads_exports(tmp_path: Path, extension: str) -> None:
    read = pd.read_parquet if extension == "parquet" else pd.read_feather
    frame = read(export_relation(tmp_path, TYPED, "t", extension))
    assert (frame.n.dtype, frame.x.dtype, frame.v[0].dtype) == ("int64", "float64", "float32")
    assert pa.Table.from_pandas(frame).to_pydict() == VALUES


@columnar
def test_polars_reads_exports(tmp_path: Path, extension: str) -> None:
    read = pl.read_parquet if extension == "parquet" else pl.read_ipc
    frame = read(export_relation(tmp_path, TYPED, "t", extension))
    vector = pl.List(pl.Float32)
    assert frame.dtypes == [pl.String, pl.Int64, pl.Float64, vector, pl.Binary, pl.Float64, vector]
    assert frame.to_dict(as_series=False) == VALUES


@columnar
def test_duckdb_reads_exports(tmp_path: Path, extension: str) -> None:
    path = export_relation(tmp_path, TYPED, "t", extension)
    # DuckDB needs a downloaded extension to open Arrow files itself.
    is_parquet = extension == "parquet"
    found = duckdb.read_parquet(str(path)) if is_parquet else duckdb.from_arrow(read_arrow(path))
    types = ["VARCHAR", "BIGINT", "DOUBLE", "FLOAT[]", "BLOB", "DOUBLE", "FLOAT[]"]
    assert [str(name) for name in found.types] == types
    assert found.fetchall() == list(zip(*VALUES.values(), strict=True))


@columnar
def test_an_empty_result_keeps_its_types(tmp_path: Path, extension: str) -> None:
    path = export_relation(tmp_path, TYPED, "(SELECT id, n, raw, x FROM t WHERE 0)", extension)
    assert read_arrow(path).schema.types == [pa.string(), pa.int64(), pa.binary(), pa.null()]
    assert (pl.read_parquet if extension == "parquet" else pl.read_ipc)(path).shape == (0, 4)


@columnar
def test_features_are_exported_exactly(tmp_path: Path, extension: str) -> None:
    setup = "CALL import_sample('s'); CALL train_topics('t', source => 's', topics => 4);"
    setup += "CALL define_feature('topic', lexicon => 't');"
    rows = read_arrow(export_relation(tmp_path, setup, "features", extension)).to_pylist()
    stored = json.loads(run_colloq(tmp_path, "SELECT value FROM features"))
    assert any(row["value_vector"] for row in rows)
    for row, expected in zip(rows, stored, strict=True):
        if row["value_vector"] is None:
            assert row["value"] == expected["value"]
        else:
            assert row["value_vector"] == pa.scalar(expected["value"], VECTOR).as_py()


def test_text_formats_and_workbooks_are_readable(tmp_path: Path) -> None:
    run_colloq(tmp_path, TYPED)
    query = "(SELECT id, n, x FROM t)"
    expected = {name: VALUES[name] for name in ["id", "n", "x"]}
    csv = pl.read_csv(export_relation(tmp_path, "", query, "csv"))
    assert csv.to_dict(as_series=False) == expected
    lines = pl.read_ndjson(export_relation(tmp_path, "", query, "jsonl"))
    assert lines.to_dict(as_series=False) == expected
    sheet = pd.read_excel(export_relation(tmp_path, "", query, "xlsx"), dtype=str, keep_default_na=False)
    assert list(sheet.id) == VALUES["id"]
    assert [int(n) for n in sheet.n] == VALUES["n"]


def test_the_sqlite3_shell_reads_every_documented_table(tmp_path: Path) -> None:
    run_colloq(
        tmp_path,
        "CALL import_sample('s'); CALL extract_features('s');"
        "CALL import_personas('p', (SELECT 'I am 30. I love chess.' AS text))",
    )
    page = (Path(__file__).parents[2] / "docs/reference/tables.md").read_text()
    tables = {part.split()[0]: re.findall(r"\n\| `(\w+)`", part) for part in page.split("### ")[1:]}
    assert {"utterances", "features", "speaker_features", "personas"} <= set(tables)
    for table, names in tables.items():
        columns = [f"iif(typeof([{n}]) = 'blob', hex([{n}]), [{n}]) AS [{n}]" for n in names]
        sql = f"SELECT {', '.join(columns)} FROM {table}"
        plain = subprocess.check_output(["sqlite3", "-json", "test.db", sql], cwd=tmp_path)
        colloq_rows = json.loads(run_colloq(tmp_path, sql))
        assert json.loads(plain or b"[]") == [pytest.approx(row) for row in colloq_rows], table
