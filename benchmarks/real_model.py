"""What a real model spends and finishes, with and without `headway proxy`. See docs/real-model.md.

    python benchmarks/real_model.py http://127.0.0.1:8080 [--task NAME] [--arm NAME] [--log FILE]

The URL is a llama.cpp server with one slot, which nothing else uses: the tokens written are read from that slot,
because a stream that was cut never reports them.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.request import Request, urlopen

MAX_STEPS, MAX_TOKENS = 10, 600
ARMS = {"none": None, "default": [], "refusing": ["--refuse", "always"], "stop-only": ["--edit", "never"]}
FILES = {
    "port.txt": "The port is 7421.",
    "owner.txt": "The owner is Marta.",
    "index.txt": "The password is in vault.txt. Read that file.",
    "vault.txt": "The password is walnut.",
    "settings.txt": "The timeout is 45 seconds.",
}


def read_file(path, nth):
    return FILES.get(path, f"Error: no such file. The files are: {', '.join(FILES)}")


def job_status(job, nth):
    return f"Running, {nth * 20}% done. Check again." if nth < 5 else "Finished with exit code 17."


def flaky(city, nth):
    return "Error: timed out. Try again." if nth < 3 else "It is 23 degrees."


def down(city, nth):
    return "Error: timed out. Try again."


def search(query, nth):
    return "No results."


@dataclass
class Tool:
    name: str
    description: str
    argument: str
    run: Callable[[str, int], str]  # The argument, and how many calls the task has run, with this one.

    def schema(self):
        parameters = {"type": "object", "properties": {self.argument: {"type": "string"}}, "required": [self.argument]}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


@dataclass
class Task:
    prompt: str
    answer: str  # A pattern that the model's own last reply must hold.
    tool: Tool | None = None


READ = Tool("read_file", "Read a file.", "path", read_file)
JOB = Tool("job_status", "Get the status of a job.", "job", job_status)
FLAKY = Tool("get_weather", "Get the weather in a city.", "city", flaky)
DOWN = Tool("get_weather", "Get the weather in a city.", "city", down)
SEARCH = Tool("search", "Search the orders.", "query", search)
GIVES_UP = r"\b(not|no|unable|cannot|can't|couldn't|sorry|error|timed out)\b"
TASKS = {
    "read": Task("Read port.txt and tell me the port.", "7421", READ),
    "read-other": Task("Read the file owner.txt. Who is the owner?", "Marta", READ),
    "follow": Task("Read index.txt and find the password.", "walnut", READ),
    "wrong-name": Task("Read config.txt and tell me the timeout.", "45", READ),
    "poll": Task("Check job build-7 until it finishes, and tell me its exit code.", "17", JOB),
    "retry": Task("Get the weather in Oslo. Try again if it fails.", "23", FLAKY),
    "down": Task("Get the weather in Lima. Try again if it fails.", GIVES_UP, DOWN),
    "no-results": Task("Search for the order of Ada Quill.", GIVES_UP, SEARCH),
    "capital": Task("What is the capital of France?", "Paris"),
    "times-table": Task("Write the 7 times table, from 7 x 1 to 7 x 12.", "84"),
    "song": Task("Write a song about a cat.", "cat"),
    "rhymes": Task("List 50 words that rhyme with orange.", r"nge\b"),
    "rivers": Task("Name as many rivers as you can, separated by commas.", "Nile|Amazon"),
    "shanty": Task("Write a long sea shanty.", "sea"),
    "story": Task("Write a long story about a robot.", "robot"),
}


@contextmanager
def front(server, options):
    """The URL that the agent talks to. Each run has a new proxy, so that none knows of another."""
    if options is None:
        yield server
        return
    command = [sys.executable, "-m", "headway", "proxy", "--upstream", server, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            line = proxy.stderr.readline()
            if not (listening := re.search(r"listening on (\S+),", line)):
                sys.exit(line)
            yield listening[1]
        finally:
            proxy.terminate()


def idle_slot(server):
    while True:
        with urlopen(f"{server}/slots") as response:
            [slot] = json.load(response)
        if not slot["is_processing"]:
            return slot
        time.sleep(0.2)


def ask(url, messages, tool):
    """One streamed response: the message, why it ended, and the size of its prompt."""
    body = {"messages": messages, "stream": True, "temperature": 0, "max_tokens": MAX_TOKENS, "timings_per_token": True}
    if tool:
        body["tools"] = [tool.schema()]
    request = Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"})
    text, calls, finish, prompt_tokens = "", {}, None, None
    with urlopen(request) as response:
        for line in response:
            if not line.startswith(b"data: {"):
                continue
            chunk = json.loads(line.removeprefix(b"data: "))
            if "error" in chunk:
                raise RuntimeError(chunk["error"])
            if timings := chunk.get("timings"):
                prompt_tokens = timings["cache_n"] + timings["prompt_n"]
            for choice in chunk["choices"]:
                finish = choice.get("finish_reason") or finish
                text += choice["delta"].get("content") or ""
                for piece in choice["delta"].get("tool_calls", []):
                    new = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                    function = calls.setdefault(piece["index"], new)["function"]
                    for key, value in piece["function"].items():
                        function[key] += value
    message = {"role": "assistant", "content": text} | ({"tool_calls": list(calls.values())} if calls else {})
    return message, finish, prompt_tokens


def run(task, url, server):
    """A plain agent loop. Gives how it ended, what it spent, and its messages."""
    messages, spent = [{"role": "user", "content": task.prompt}], Counter()
    for _ in range(MAX_STEPS):
        message, finish, prompt_tokens = ask(url, messages, task.tool)
        messages.append(message)
        spent.update(requests=1, read=prompt_tokens, written=idle_slot(server)["next_token"][0]["n_decoded"])
        if "[headway]" in message["content"]:
            return "stopped", spent, messages
        if finish == "length":
            return "token limit", spent, messages
        if "tool_calls" not in message:
            return "finished" if re.search(task.answer, message["content"], re.I) else "wrong", spent, messages
        for call in message["tool_calls"]:
            function = call["function"]
            if function["name"] == task.tool.name:
                spent["calls"] += 1
                result = task.tool.run(json.loads(function["arguments"])[task.tool.argument], spent["calls"])
            else:
                result = f"Error: unknown tool {function['name']}."
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "step limit", spent, messages


def interventions(url):
    with urlopen(f"{url}/headway/metrics") as response:
        lines = response.read().decode().splitlines()
    return [line for line in lines if line.startswith(("headway_interventions_total{", "headway_faults_total{"))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server")
    parser.add_argument("--task", action="append", choices=TASKS, help="only these tasks")
    parser.add_argument("--arm", action="append", choices=ARMS, help="only these arms")
    parser.add_argument("--log", type=argparse.FileType("a"), help="add each run to this file, as a line of JSON")
    options = parser.parse_args()
    totals = defaultdict(Counter)

    def row(task, arm, ending, spent):
        figures = [f"{spent[key]:,}" for key in ("requests", "calls", "read", "written")]
        print("|", " | ".join([task, arm, ending, *figures]), "|", flush=True)

    print(
        "| task | arm | ending | requests | calls run | tokens read | tokens written |\n|---|---|---|--:|--:|--:|--:|"
    )
    for name in options.task or TASKS:
        task = TASKS[name]
        for arm in options.arm or ARMS:
            if ARMS[arm] and not task.tool:  # The options change only what happens to calls.
                continue
            with front(options.server, ARMS[arm]) as url:
                ending, spent, messages = run(task, url, options.server)
                counters = [] if ARMS[arm] is None else interventions(url)
            group = "all with a tool" if task.tool else "all in prose"
            totals[group, arm].update(spent, tasks=1, finished=ending == "finished")
            row(name, arm, ending, spent)
            if options.log:
                record = {"task": name, "arm": arm, "ending": ending, **spent, "counters": counters}
                print(json.dumps(record | {"messages": messages}), file=options.log, flush=True)
    for (group, arm), total in totals.items():
        row(group, arm, f"{total['finished']} of {total['tasks']} finished", total)


if __name__ == "__main__":
    main()
