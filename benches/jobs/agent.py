"""`simulate` with tools and checks on a 10 MB tool database, against a server that takes 200 ms over each reply."""

import asyncio
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from harness import Bench, Row, Timing

DELAY_SECONDS, CONCURRENCY, DIALOGUE_COUNT, SCENARIO_COUNT, ORDER_COUNT = 0.2, 64, 1000, 20, 50_000
#: The bot calls one tool in each of its turns, so each turn takes two requests.
TOOL_SEQUENCE = ["find", "cancel", "find"]
BOT_REQUEST_COUNT = DIALOGUE_COUNT * len(TOOL_SEQUENCE) * 2
CHECK_COUNT = 4

TOOL_DATABASE_SQL = f"""CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, details TEXT);
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ORDER_COUNT})
    INSERT INTO orders SELECT i, 'open', hex(randomblob(95)) FROM n"""
PARAMETERS = json.dumps({"type": "object", "properties": {"id": {"type": "integer"}}})
SETUP_SQL = f"""CALL import_sample('logs', sample => 'support');
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {SCENARIO_COUNT})
    INSERT INTO scenarios (scenario_set, name, goal) SELECT 'shop', i * 1000, 'Cancel order #' || (i * 1000) FROM n;
    INSERT INTO tools (tool_set, name, parameters, sql) VALUES
    ('shop', 'find', '{PARAMETERS}', 'SELECT id, status FROM orders WHERE id = :id'),
    ('shop', 'cancel', '{PARAMETERS}', 'UPDATE orders SET status = ''cancelled'' WHERE id = :id');
    INSERT INTO checks (scenario_set, scenario, name, kind, definition)
    SELECT 'shop', name, 'is cancelled', 'sql', 'SELECT status = ''cancelled'' FROM orders WHERE id = ' || name
    FROM scenarios;
    INSERT INTO checks (scenario_set, name, kind, definition) VALUES
    ('shop', 'changes one order', 'sql',
     'SELECT count(*) = 1 FROM (SELECT * FROM orders EXCEPT SELECT * FROM initial.orders)'),
    ('shop', 'cancels once', 'sql', 'SELECT count(*) = 1 FROM transcript.tool_calls WHERE name = ''cancel'''),
    ('shop', 'confirms', 'regex', 'Done')"""
SIMULATE_SQL = f"""CALL simulate('run', source => 'logs', method => 'none', model => 'loopback:user',
    target => 'loopback:bot', scenario => 'shop', tools => 'shop', tool_database => 'shop.db',
    dialogues => {DIALOGUE_COUNT}, turns => {2 * len(TOOL_SEQUENCE)}, concurrency => {CONCURRENCY})"""


def create_message(request: dict[str, Any]) -> dict[str, Any]:
    messages = request["messages"]
    [order_id, *_] = re.findall(r"#(\d+)", json.dumps(messages))
    if request["model"] == "user":
        return {"role": "assistant", "content": f"It is about #{order_id}."}
    if messages[-1]["role"] == "tool":
        return {"role": "assistant", "content": "Done."}
    name = TOOL_SEQUENCE[sum(message["role"] == "tool" for message in messages)]
    function = {"name": name, "arguments": json.dumps({"id": int(order_id)})}
    return {"role": "assistant", "tool_calls": [{"id": f"call{len(messages)}", "function": function}]}


async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            request = json.loads(await reader.readexactly(int(head.split(b"content-length:")[1].split()[0])))
            body = json.dumps({"choices": [{"message": create_message(request), "finish_reason": "stop"}]}).encode()
            await asyncio.sleep(DELAY_SECONDS)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def time_simulation(bench: Bench, database: Path) -> Timing:
    async with await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=2 * CONCURRENCY) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        return await asyncio.to_thread(bench.time_colloq, database, SIMULATE_SQL, COLLOQ_LOOPBACK_URL=url)


def run_benchmark(bench: Bench) -> Iterator[Row]:
    database, tool_database = bench.directory / "agent.db", bench.directory / "shop.db"
    with closing(sqlite3.connect(tool_database)) as connection:
        connection.executescript(TOOL_DATABASE_SQL)
    assert tool_database.stat().st_size >= 10_000_000, "the tool database is smaller than 10 MB"
    bench.time_colloq(database, SETUP_SQL)
    timing = asyncio.run(time_simulation(bench, database))
    passed_count = int(bench.time_colloq(database, "SELECT count(*) FROM check_results WHERE passed").result)
    assert passed_count == CHECK_COUNT * DIALOGUE_COUNT, f"{passed_count} checks passed"
    # The bot gets twice as many requests as the users' model, so its concurrency sets the ideal rate.
    ideal = Timing(BOT_REQUEST_COUNT * DELAY_SECONDS / CONCURRENCY)
    yield Row("`simulate`: 1,000 dialogues, 10 MB tool database", "The ideal rate", ideal, timing, 0.8, 1024)
