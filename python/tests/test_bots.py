"""Bots that are functions. A scripted function plays the users too, so no model is needed."""

import asyncio
import functools
import itertools
import json
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import pytest

import colloq

Messages = list[dict[str, Any]]
SIMULATE = """CALL simulate(:name, source => 'logs', scenario => 'shop', method => 'paper', model => 'users:any',
    target => 'shop:bot', dialogues => :dialogues, turns => 4, restarts => 0, tools => :tools,
    tool_database => :tool_database)"""
BOT_TURNS = "SELECT DISTINCT text FROM utterances WHERE corpus = 'run' AND role = 'assistant' ORDER BY position"


def simulate_run(
    db: colloq.Connection, bot: Callable[..., object], name: str = "run", threads: int = 1, **arguments: object
) -> None:
    db.sql("""CALL import_sample('logs', sample => 'support');
        INSERT OR IGNORE INTO scenarios (scenario_set, name, goal) VALUES ('shop', 'cancel', 'Cancel the order.')""")
    db.register_bot("users", lambda messages: f"Please cancel it, attempt {len(messages)}.")
    db.register_bot("Shop", bot, threads=threads)
    db.sql(SIMULATE, name=name, **{"dialogues": 4, "tools": None, "tool_database": None} | arguments)


def test_a_function_gets_the_messages_on_the_calling_thread(db: colloq.Connection) -> None:
    threads = set()

    def answer(messages: Messages) -> str:
        threads.add(threading.current_thread())
        return " ".join(message["role"] for message in messages)

    simulate_run(db, answer)
    assert db.sql(BOT_TURNS).fetchall() == [("user",), ("user assistant user",)]
    assert threads == {threading.current_thread()}


def test_coroutines_answer_together_even_inside_a_running_loop(db: colloq.Connection) -> None:
    sessions = set()

    async def answer(messages: Messages, session: str) -> str:
        sessions.add(session)
        while len(sessions) < 4:
            await asyncio.sleep(0.01)
        return "Done."

    async def run_cell() -> None:
        simulate_run(db, answer)

    asyncio.run(run_cell())
    assert (db.sql(BOT_TURNS).fetchall(), len(sessions)) == ([("Done.",)], 4)


def test_threads_answer_together(db: colloq.Connection) -> None:
    barrier = threading.Barrier(4, timeout=60)
    simulate_run(db, lambda _: f"Place {barrier.wait()}.", threads=4)
    assert sorted(db.sql(BOT_TURNS)) == [(f"Place {index}.",) for index in range(4)]


def test_tool_calls_run_and_their_results_come_back(db: colloq.Connection, tmp_path: Path) -> None:
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE orders (id, status); INSERT INTO orders VALUES (7, 'open')")
    db.sql("""INSERT INTO tools (tool_set, name, description, parameters, sql) VALUES ('shop', 'cancel', 'Cancels',
        '{"type": "object", "properties": {"id": {"type": "integer"}}}',
        'UPDATE orders SET status = ''cancelled'' WHERE id = :id RETURNING status')""")

    def answer(messages: Messages, tools: list[Any]) -> object:
        if messages[-1]["role"] == "tool":
            return {"role": "assistant", "content": f"It is {json.loads(messages[-1]['content'])[0]['status']}."}
        return [{"name": tools[0]["function"]["name"], "arguments": {"id": 7}}]

    simulate_run(db, answer, tools="shop", tool_database=tmp_path / "shop.db")
    assert db.sql(BOT_TURNS).fetchall() == [("It is cancelled.",)]
    assert db.sql("SELECT name, arguments ->> 'id', count(*) FROM tool_calls").fetchall() == [("cancel", 7, 8)]


@pytest.mark.parametrize("is_coroutine", [False, True])
def test_an_exception_is_one_dialogues_error(db: colloq.Connection, is_coroutine: bool) -> None:
    counter = itertools.count()

    def look_up_order(_: Messages) -> str:
        return f"Found {1 // (next(counter) != 2)}."

    async def answer(messages: Messages) -> str:
        return look_up_order(messages)

    simulate_run(db, answer if is_coroutine else look_up_order)
    [(error,)] = db.sql("SELECT meta ->> 'error' FROM dialogues WHERE corpus = 'run' AND end_reason = 'target_error'")
    assert error.startswith("shop:bot raised ZeroDivisionError")
    assert "in look_up_order" in error and "/_bots.py" not in error


@pytest.mark.parametrize(
    ("reply", "message"),
    [(None, "not NoneType"), (MagicMock(), "not MagicMock"), (["Hi"], "not str"), ({"answer": "Hi"}, "has .'answer'")],
)
def test_a_bot_that_never_answers_fails_the_call(db: colloq.Connection, reply: object, message: str) -> None:
    with pytest.raises(colloq.ModelError, match=message):
        simulate_run(db, lambda _: reply)


def test_a_bots_own_arguments_are_left_alone(db: colloq.Connection) -> None:
    def answer(messages: Messages, session: str, tools: str = "default") -> str:
        return f"{session} {tools}"

    simulate_run(db, functools.partial(answer, session="bound"))
    assert db.sql(BOT_TURNS).fetchall() == [("bound default",)]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_bot_cannot_wait_for_its_own_caller(db: colloq.Connection, threads: int) -> None:
    with pytest.raises(colloq.Error, match="cannot use the connection that is calling it"):
        simulate_run(db, lambda _: db.sql("SELECT 1"), threads=threads)


def test_an_interrupted_run_resumes(db: colloq.Connection) -> None:
    counter = itertools.count(1)

    def answer(_: Messages) -> str:
        if next(counter) == 7:
            raise KeyboardInterrupt
        return "Done."

    with pytest.raises(KeyboardInterrupt):
        simulate_run(db, answer)
    simulate_run(db, answer)
    assert db.sql("SELECT count(*) FROM utterances WHERE corpus = 'run'").fetchone() == (16,)


def test_a_new_function_gets_none_of_the_old_ones_cached_replies(db: colloq.Connection) -> None:
    for text in "old", "new":
        db.register_bot("shop", lambda _, text=text: text)
        assert db.sql("SELECT llm('shop:bot', 'Hi')").fetchone() == (text,)


def test_a_regression_is_an_assertion_error_with_its_findings(db: colloq.Connection) -> None:
    db.sql("""INSERT INTO checks (scenario_set, name, kind, definition, required)
        VALUES ('shop', 'confirms', 'regex', 'cancelled', true)""")
    simulate_run(db, lambda _: "It is cancelled.", "v1")
    simulate_run(db, lambda _: "No.", "v2")
    with pytest.raises(AssertionError, match="(?s)'v2' is a regression from 'v1'.*confirms") as raised:
        db.sql("CALL check_regression('v1', 'v2')")
    assert isinstance(raised.value, colloq.RegressionError) and raised.value.result is not None
    assert "regression" in raised.value.result.df()["verdict"].tolist()
    assert [entry.name for entry in raised.traceback.filter(raised)] == [
        "test_a_regression_is_an_assertion_error_with_its_findings"
    ]
