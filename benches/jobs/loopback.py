"""`simulate` against a server on this machine that takes 200 ms over each reply."""

import asyncio
import json
from collections.abc import Iterator

import switchboard
from harness import Bench, Row, Timing

DELAY, AT_ONCE, DIALOGUES, TURNS = 0.2, 256, 512, 20
SQL = f"""CALL simulate('bots', source => 'calls', method => 'paper', model => 'loopback:any',
    dialogues => {DIALOGUES}, turns => {TURNS}, concurrency => {AT_ONCE})"""


async def time_simulation(bench: Bench) -> Timing:
    database, requests = switchboard.create_database(bench), 0

    async def serve_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal requests
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                requests += 1
                message = {"role": "assistant", "content": f"That makes {requests} of them, I think."}
                body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
                await asyncio.sleep(DELAY)
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async with await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=AT_ONCE) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        timing = await asyncio.to_thread(bench.time_colloq, database, SQL, COLLOQ_LOOPBACK_URL=url)
    stored = switchboard.query_rows(database, "SELECT count(*) FROM utterances WHERE corpus = 'bots'")[0][0]
    assert stored == requests == DIALOGUES * TURNS, f"{requests} requests gave {stored} turns"
    return timing


def run_benchmark(bench: Bench) -> Iterator[Row]:
    ideal = Timing(DIALOGUES * TURNS * DELAY / AT_ONCE)
    yield Row(
        "`simulate`: 200 ms replies, 256 at once", "The ideal rate", ideal, asyncio.run(time_simulation(bench)), 0.9
    )
