"""What `headway proxy` costs, beside a bare aiohttp pass-through in the same run. Linux only, as it reads /proc.

    python benchmarks/proxy.py

The model is a stand-in on loopback. Each request is the next step of a real turn: it brings the result of the call
that the last response made, and the response makes a new one, so all of the guard's work is in the figure.
"""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from uuid import uuid4

import aiohttp
from aiohttp import web

PATH = "/v1/chat/completions"
CONVERSATIONS, STREAMS = 20, 200
MEASURED_STEPS = range(90, 110)
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
RANDOM = Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnop", k=RANDOM.randint(2, 9))) for _ in range(5000)]


def prose(words):
    return " ".join(RANDOM.choices(WORDS, k=words))


def chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps(head | {'choices': [choice]})}\n\n".encode()


async def model(request):
    """The query says how many pieces of text come before the call, and how many seconds apart."""
    await request.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(int(request.query["pieces"])):
        await response.write(chunk({"content": prose(1) + " "}))
        await asyncio.sleep(float(request.query["gap"]))
    function = {"name": "read", "arguments": json.dumps({"path": prose(2).replace(" ", "/")})}
    await response.write(chunk({"tool_calls": [{"index": 0, "id": f"call_{uuid4().hex}", "function": function}]}))
    await response.write(chunk({}, "tool_calls") + b"data: [DONE]\n\n")
    return response


async def listen(role, upstream=None):
    async def pass_through(request):
        async with session.post(upstream + request.path_qs, data=await request.read()) as answer:
            response = web.StreamResponse(headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    app = web.Application(client_max_size=2**26)
    app.router.add_post(PATH, model if role == "model" else pass_through)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(f"listening on http://127.0.0.1:{runner.addresses[0][1]},", file=sys.stderr, flush=True)
    await asyncio.Event().wait()


class Server:
    def __init__(self, *arguments):
        self.process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
        self.url = re.search(r"listening on (\S+),", self.process.stderr.readline())[1]

    def cpu_ms(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6

    def peak_mb(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


async def step(session, server, history, pieces=5, gap=0):
    """Adds a call and its 2 KB result to the history, and gives the milliseconds to the first text."""
    body = json.dumps({"model": "m", "stream": True, "tools": TOOLS, "messages": history}).encode()
    start = perf_counter()
    async with session.post(f"{server.url}{PATH}?pieces={pieces}&gap={gap}", data=body) as response:
        await response.content.readline()
        waited = (perf_counter() - start) * 1000
        line = next(line for line in (await response.read()).splitlines() if b'"function"' in line)
    call = json.loads(line[5:])["choices"][0]["delta"]["tool_calls"][0]
    assert call["function"]["name"] == "read"
    history.append({"role": "assistant", "content": None, "tool_calls": [call]})
    history.append({"role": "tool", "tool_call_id": call["id"], "content": prose(330)})
    return waited


async def measure(servers):
    figures = {server: {} for server in servers}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        cpu, histories = {server: [] for server in servers}, {server: [] for server in servers}
        for _ in range(CONVERSATIONS):
            for server in servers:  # In turns, so that both meet the same load on the machine.
                history = [{"role": "user", "content": prose(20)}]
                for number in range(MEASURED_STEPS.stop):
                    if number == MEASURED_STEPS.start:
                        before = server.cpu_ms()
                    await step(session, server, history)
                cpu[server].append((server.cpu_ms() - before) / len(MEASURED_STEPS))
                histories[server].append(history)
        for server, row in figures.items():
            row["CPU for a request with 100 calls of history, ms"] = median(cpu[server])
        for name, length in (("a new conversation", 1), ("100 calls of history", 201)):
            waits = {server: [] for server in servers}
            for at in range(CONVERSATIONS * 3):
                for server in servers:
                    history = histories[server][at % CONVERSATIONS]
                    # The text goes on for 100 ms, so a proxy that held it would show.
                    waits[server].append(await step(session, server, history if length > 1 else history[:1], 5, 0.02))
            for server, row in figures.items():
                row[f"time to the first text, {name}, ms"] = median(waits[server])
        for server, row in figures.items():
            before = server.cpu_ms()
            await step(session, server, histories[server][0][:1], 2000, 0.001)
            row["CPU for each piece of streamed text, ms"] = (server.cpu_ms() - before) / 2000
            long = histories[server][0][1:201]
            many = ([{"role": "user", "content": prose(20)}, *long] for _ in range(STREAMS))
            await asyncio.gather(*(step(session, server, history, 100, 0.1) for history in many))
            row[f"peak memory with {STREAMS} streams, each with 100 calls of history, MB"] = server.peak_mb()
    return figures


def main():
    servers = [Server(__file__, "model")]
    try:
        servers.append(Server(__file__, "bare", servers[0].url))
        servers.append(Server("-m", "headway", "proxy", "--port", "0", "--upstream", servers[0].url))
        bare, guarded = asyncio.run(measure(servers[1:])).values()
    finally:
        for server in servers:
            server.process.kill()
    print("| | bare aiohttp | headway proxy | difference |\n|---|--:|--:|--:|")
    for name in bare:
        print(f"| {name} | {bare[name]:.2f} | {guarded[name]:.2f} | {guarded[name] - bare[name]:.2f} |")


if __name__ == "__main__":
    asyncio.run(listen(*sys.argv[1:])) if sys.argv[1:] else main()
