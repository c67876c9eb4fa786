"""Parameters, results, errors, threads and Ctrl-C."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import colloq

ENDLESS_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def test_parameters_keep_their_types_and_stay_data(db: colloq.Connection) -> None:
    values = [None, True, -(2**63), 0.1, "'); DROP TABLE corpora; --", b"\xff", Path("a/b"), np.int32(7), "007"]
    script = "SELECT " + ", ".join(f":p{index}" for index in range(len(values)))
    row = db.sql(script, **{f"p{index}": value for index, value in enumerate(values)}).fetchone()
    assert row == (None, 1, -(2**63), 0.1, "'); DROP TABLE corpora; --", b"\xff", "a/b", 7, "007")
    assert db.sql("SELECT :script", script="x").fetchall() == [("x",)]
    with pytest.raises(TypeError, match=":ids must be .*not list"):
        db.sql("SELECT :ids", ids=[1])


def test_a_script_returns_its_last_result_which_outlives_the_connection(db: colloq.Connection) -> None:
    result = db.sql("SELECT 1; CALL import_sample(:name); SELECT name, 2.5 AS x FROM corpora", name="calls")
    empty = db.sql("CREATE TABLE t (a)")
    db.close()
    assert (result.columns, len(result), list(result)) == (["name", "x"], 1, [("calls", 2.5)])
    assert result.df().to_dict("list") == result.pl().to_dict(as_series=False) == {"name": ["calls"], "x": [2.5]}
    assert (empty.fetchall(), empty.fetchone(), empty.df().shape, empty.pl().shape) == ([], None, (0, 0), (0, 0))
    with pytest.raises(colloq.InvalidInputError, match="closed"):
        db.sql("SELECT 1")


def test_a_late_row_decides_the_type_of_a_long_column(db: colloq.Connection) -> None:
    count = 300_000
    result = db.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :n) SELECT iif(i = :n, 0.5, i) FROM n",
        n=count,
    )
    expected = [*range(1, count), 0.5]
    assert result.arrow().column(0).to_pylist() == [value for (value,) in result] == expected


@pytest.mark.parametrize(
    ("script", "error_type", "message"),
    [
        ("SELEC 1", colloq.SqlError, "syntax error"),
        ("CALL import_sampel('x')", colloq.UnknownNameError, "did you mean 'import_sample'"),
        ("CALL import_corpus('x', 'absent.csv')", colloq.FileError, "absent.csv"),
        ("CALL import_corpus()", colloq.InvalidInputError, "needs the argument"),
        ("SELECT :absent", colloq.InvalidInputError, ":absent has no value"),
    ],
)
def test_an_error_has_its_type(db: colloq.Connection, script: str, error_type: type[colloq.Error], message: str) -> None:
    with pytest.raises(error_type, match=message) as raised:
        db.sql(script)
    assert type(pickle.loads(pickle.dumps(raised.value))) is error_type


def test_a_read_only_connection_registers_but_does_not_write(tmp_path: Path) -> None:
    with colloq.connect(tmp_path / "a.db") as writer:
        result = writer.sql("CREATE TABLE t AS SELECT 1 AS x; SELECT 2 AS y")
    with colloq.connect(tmp_path / "a.db", read_only=True) as reader:
        reader.register("frame", result)
        assert reader.sql("SELECT * FROM t, frame").fetchall() == [(1, 2)]
        with pytest.raises(colloq.SqlError, match="readonly"):
            reader.sql("DELETE FROM t")


def test_html_escapes_text_and_shows_a_plot(db: colloq.Connection, tmp_path: Path) -> None:
    markup = "<script>alert(1)</script>"
    table = db.sql(f'SELECT :text AS "{markup}" FROM json_each(:rows)', text=markup, rows=str([0] * 50))
    html = table._repr_html_()
    assert "<script>" not in html
    assert html.count("&lt;script&gt;") == 41
    assert html.endswith("50 rows, the first 40 shown") and repr(table).endswith("50 rows, the first 40 shown")
    path = tmp_path / "a.svg"
    plot = db.sql("CALL plot(:path, (SELECT :text, 1), kind => 'bar', title => :text)", path=path, text=markup)
    assert plot.plots == [path.read_text()]
    assert "<svg" in plot._repr_html_() and "<script>" not in plot._repr_html_()


def test_notes_go_to_sys_stderr(db: colloq.Connection, capsys: pytest.CaptureFixture[str]) -> None:
    db.sql("CALL import_corpus('c', (SELECT 1 AS dialogue, 'a' AS speaker, 'Hi' AS text UNION SELECT 1, 'b', ''))")
    assert "turns with no text" in capsys.readouterr().err


def test_threads_share_a_connection(db: colloq.Connection) -> None:
    db.sql("CREATE TABLE t (x)")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: db.sql("INSERT INTO t VALUES (:x)", x=x), range(100)))
    assert db.sql("SELECT sum(x) FROM t").fetchone() == (4950,)


def test_ctrl_c_stops_every_statement_and_leaves_the_connections_usable(db: colloq.Connection) -> None:
    other, started = colloq.connect(), threading.Event()
    other.register_bot("signal", lambda _: started.set() or "ok")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(other.sql, f"SELECT llm('signal:x', 'hi'); {ENDLESS_QUERY}")
        assert started.wait(60)
        # The timer's thread runs only if neither statement holds the GIL.
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            db.sql(ENDLESS_QUERY)
        assert isinstance(future.exception(), colloq.InterruptError)
    assert db.sql("SELECT 1").fetchall() == other.sql("SELECT 1").fetchall() == [(1,)]


def test_the_wheel_has_the_program() -> None:
    program = Path(sys.executable).with_name("colloq")
    assert subprocess.check_output([program, "--csv", "-c", "SELECT word_count('a b') AS n"]) == b"n\n2\n"
    assert subprocess.run([program, "-c", "SELEC"], capture_output=True, check=False).returncode == 1
    script = f"SELECT 1 AS n; {ENDLESS_QUERY}"
    with subprocess.Popen([program, "--csv", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout is not None and process.stdout.readline() == b"n\n"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130


def test_closing_reports_a_rolled_back_transaction(db: colloq.Connection, capsys: pytest.CaptureFixture[str]) -> None:
    db.sql("BEGIN")
    db.close()
    assert "rolled back" in capsys.readouterr().err


def test_another_thread_can_stop_a_statement(db: colloq.Connection) -> None:
    started = threading.Event()
    db.register_bot("signal", lambda _: started.set() or "ok")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(db.sql, f"SELECT llm('signal:x', 'hi'); {ENDLESS_QUERY}")
        assert started.wait(60)
        colloq.interrupt_statements()
        assert isinstance(future.exception(), colloq.InterruptError)
    assert db.sql("SELECT 1").fetchall() == [(1,)]
