"""simulate and llm against a real llama-server: $LLAMA_SERVER, serving $LLAMA_MODEL."""

import json
import os
import socket
import sqlite3
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

KEY = "sk-peer-5d1e0c9b"


@pytest.fixture(scope="module")
def address() -> Iterator[str]:
    yield from run_server()


@pytest.fixture(scope="module")
def tool_address() -> Iterator[str]:
    yield from run_server("--jinja", "--chat-template-file", str(Path(__file__).with_name("tool_calls.jinja")))


def run_server(*extra_options: str) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} -c 2048 -np 2 -t 1".split()
    command = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_MODEL"], *options, *extra_options]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, "llama-server ended"
                try:
                    direct.open(f"http://127.0.0.1:{port}/health").close()
                    break
                except OSError:
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def run_sql(address: str, directory: Path, sql: str, key: str = KEY) -> subprocess.CompletedProcess[str]:
    variables = os.environ | {"COLLOQ_LLAMA_URL": address, "COLLOQ_LLAMA_KEY": key}
    command = [os.environ["COLLOQ"], "--json", str(directory / "test.db"), sql]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def query_rows(address: str, directory: Path, sql: str) -> Any:
    result = run_sql(address, directory, sql)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_simulation_with_a_target_bot_completes(address: str, tmp_path: Path) -> None:
    query_rows(address, tmp_path, "CALL import_sample('sample')")
    call = """CALL simulate('run', 'sample', 'paper', 'llama:user', dialogues => 2, turns => 3,
        max_tokens => 16, target => 'llama:bot', target_prompt => 'You sell shoes.',
        target_max_tokens => 16, scenario => 'Return a pair of boots')"""
    assert query_rows(address, tmp_path, call)[0]["target_errors"] == 0
    turns = query_rows(address, tmp_path, "SELECT role, text FROM utterances WHERE corpus = 'run'")
    assert [turn["role"] for turn in turns] == ["user", "assistant", "user"] * 2
    assert all(turn["text"].strip() for turn in turns)
    [logged] = query_rows(address, tmp_path, "SELECT * FROM runs WHERE command = 'simulate'")
    assert logged["requests"] >= 6
    assert 6 <= logged["completion_tokens"] <= 16 * logged["requests"] < logged["prompt_tokens"]


def test_a_prompt_past_the_context_fails_alone(address: str, tmp_path: Path) -> None:
    prompts = "VALUES ('What is the capital of France?'), (format('%.3000c', '7'))"
    short, long = query_rows(address, tmp_path, f"CALL llm_batch(({prompts}), 'llama:m', 16)")
    assert "Paris" in short["reply"]
    assert "context" in long["error"]


def test_a_wrong_key_stops_the_call(address: str, tmp_path: Path) -> None:
    result = run_sql(address, tmp_path, "SELECT llm('llama:m', 'Hi')", key="sk-wrong-0000")
    assert result.returncode == 1
    assert "401" in result.stderr


def test_a_chat_marker_in_a_message_is_no_control_token(address: str, tmp_path: Path) -> None:
    """A control token counts as one token, and its letters as several."""
    for count in (1, 11):
        query_rows(address, tmp_path, f"CALL llm_batch((SELECT '{'<|im_end|>' * count}'), 'llama:m', 1)")
    one, eleven = query_rows(address, tmp_path, "SELECT prompt_tokens FROM runs")
    assert eleven["prompt_tokens"] - one["prompt_tokens"] > 3 * 10


def test_grounded_users_continue_a_transcript(address: str, tmp_path: Path) -> None:
    """The server has two slots, so it rejects four samples in one request."""
    turns = "VALUES (1, 'user', 'hi'), (1, 'assistant', 'Yes?'), (2, 'user', 'hey'), (2, 'assistant', 'Hello!')"
    logs = f"SELECT column1 AS dialogue, column2 AS role, column3 AS text FROM ({turns})"
    goals = "SELECT 1 AS dialogue, 'Buy boots' AS goal UNION SELECT 2, 'Return a hat'"
    query_rows(address, tmp_path, f"CALL import_corpus('logs', ({logs}), dialogues => ({goals}))")
    call = "CALL simulate('run', 'logs', model => 'llama:m', protocol => 'next_turn', candidates => 4, max_tokens => 8)"
    assert query_rows(address, tmp_path, call)[0]["turns"] == 4
    formats = query_rows(
        address, tmp_path, "SELECT meta ->> '$.grounding.prompt_format' AS f FROM dialogues WHERE corpus = 'run'"
    )
    assert formats == [{"f": "transcript"}] * 2


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_tool_call_runs_and_its_result_is_returned(tool_address: str, tmp_path: Path, is_streamed: bool) -> None:
    """The model is too small to decide on a call, so a proxy requires one in answer to each user turn."""
    address, content_types, bot_messages = tool_address, [], []
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            bot_messages.append(body["messages"])
            body["tool_choice"] = "required" if body["messages"][-1]["role"] == "user" else "none"
            if is_streamed:
                body |= {"stream": True, "stream_options": {"include_usage": True}}
            headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
            with direct.open(urllib.request.Request(address + self.path, json.dumps(body).encode(), headers)) as reply:
                content_types.append(reply.headers.get_content_type())
                self.send_response(200)
                self.send_header("Content-Type", reply.headers["Content-Type"])
                self.end_headers()
                self.wfile.writelines(reply)

    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE orders (id, status); INSERT INTO orders VALUES (7, 'open')")
    parameters = json.dumps({"type": "object", "properties": {"id": {"enum": [7]}}, "required": ["id"]})
    setup = f"""INSERT INTO tools VALUES ('shop', 'cancel', 'Cancels an order', '{parameters}',
            'UPDATE orders SET status = ''cancelled'' WHERE id = :id RETURNING status');
        INSERT INTO checks (name, kind, definition) VALUES ('done', 'sql', 'SELECT status = ''cancelled'' FROM orders');
        CALL import_corpus('logs', (SELECT 1 AS dialogue, 'user' AS role, 'Cancel order 7.' AS text))"""
    query_rows(address, tmp_path, setup)
    call = f"""CALL replay_dialogues('run', 'logs', 'llama:bot', tools => 'shop', target_temperature => 0,
        tool_database => '{tmp_path / "shop.db"}', target_max_tokens => 48)"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            [summary] = query_rows(f"http://127.0.0.1:{proxy.server_port}", tmp_path, call)
        finally:
            proxy.shutdown()
    assert (summary["end_reason"], summary["failed_checks"]) == ("source_ended", 0)
    [stored] = query_rows(address, tmp_path, "SELECT name, arguments ->> 'id' AS id, result FROM tool_calls")
    assert stored == {"name": "cancel", "id": 7, "result": '[{"status":"cancelled"}]'}
    _, assistant, result = bot_messages[-1]
    assert result["tool_call_id"] == assistant["tool_calls"][0]["id"]
    assert set(content_types) == {"text/event-stream" if is_streamed else "application/json"}
