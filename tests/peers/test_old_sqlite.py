"""SQLite 3.37, as in Ubuntu 22.04, reads and changes a database."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1/study.db"


def run_program(variable, *arguments):
    result = subprocess.run([os.environ[variable], *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_it_reads_every_view_and_runs_the_triggers(tmp_path, is_upgraded):
    database = tmp_path / "test.db"
    if is_upgraded:
        shutil.copy(FIXTURE, database)
    run_program("COLLOQ", database, "CALL import_sample('s'); CALL extract_features('s')")

    def query_rows(sql):
        return run_program("OLD_SQLITE", "-bail", database, sql)

    assert query_rows("SELECT sqlite_version()").startswith("3.37.")
    for name in query_rows("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')").split():
        query_rows(f"SELECT * FROM {name} LIMIT 1")
    assert query_rows("SELECT count(length) FROM speaker_features WHERE corpus = 's'") == "24"
    query_rows("""INSERT INTO judgings VALUES ('s', 'bias', 'none', 'dialogue', NULL, '');
        INSERT INTO scores (corpus, dialogue, rubric, score) SELECT 's', dialogue, 'bias', 3 FROM dialogues WHERE corpus = 's';
        UPDATE corpora SET name = name || '2'; UPDATE persona_sets SET name = name || '2';
        UPDATE dialogues SET goal = 'Chat'; UPDATE participants SET meta = '{}'; UPDATE utterances SET role = 'user';
        DELETE FROM corpora; DELETE FROM persona_sets""")
    assert query_rows("SELECT count(*) FROM utterances; SELECT count(*) FROM score_corrections").split() == ["0", "12"]
    assert query_rows("PRAGMA foreign_key_check; PRAGMA integrity_check") == "ok"
