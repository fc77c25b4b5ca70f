import json
import sys

from tests.e2e.programs.base import BIN
from tests.e2e.scenes import ADVICE, REFUSAL, Job, only, scanned, seen
from tests.scripted import Call, Reply

pytestmark = only("opencode")

_MCP_SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}
    },
    "tools/list": {"tools": [{"name": "stock", "inputSchema": {"type": "object", "properties": {}}}]},
    "tools/call": {"content": [{"type": "text", "text": "Kettles"}, {"type": "text", "text": "are sold out."}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
"""


def test_a_failing_call_is_advised_and_refused(program, model):
    program.install()
    script = model.script(*[Call("read", {"filePath": "absent.txt"})] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    assert script.results[1].startswith("File not found")
    assert script.results[1].count(ADVICE) == 1
    (run,) = program.scan()
    assert scanned(run) == (2, 3, 5)

    export = program.write("export.json", program.run(BIN / "opencode", "export", run["id"]).stdout)
    assert json.loads(program.headway("scan", "--json", export).stdout) == run | {"file": str(export)}


def test_an_unknown_tool_is_refused_whatever_its_arguments(program, model):
    program.install()
    script = model.script(*[Call("teleport", {"to": place}) for place in "abcdefghijkl"])
    program.turn(script)

    verdicts = _, refusal, stop = seen(script, of=12)
    assert refusal <= 6 and stop
    assert "teleport" in script.requests[refusal].results[-1]
    assert [scanned(run) for run in program.scan()] == [verdicts]


def test_an_mcp_tool_is_guarded(program, model):
    settings = program.home / ".config/opencode/opencode.json"
    server = {"type": "local", "command": [sys.executable, "-c", _MCP_SERVER]}
    program.write(settings, json.loads(settings.read_text()) | {"mcp": {"shop": server}})
    program.install()
    script = model.script(*[Call("shop_stock")] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    assert script.results[1].startswith("Kettles\n\nare sold out.\n\n" + ADVICE)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]


def test_a_subagent_has_its_own_history_and_compaction_clears_none(program, model):
    program.install()
    job = Job(program)
    child = model.script(*[job.call] * 8)
    task = Call("task", {"description": "help", "prompt": child.prompt, "subagent_type": "general"})
    parent = model.script(task, job.call, Reply(calls=(job.call,), input_tokens=199_000), job.call)
    program.turn(parent)

    assert seen(child, of=8) == (2, 3, 5)
    assert "Headway ended the turn" in parent.requests[1].results[0]
    assert any(not request.tools for request in model.requests), "nothing was compacted"
    assert job.runs == 4
    assert REFUSAL in parent.results[-1]
    above, below = program.scan()
    assert (scanned(above), scanned(below), below["parent"]) == ((3, 4, None), (2, 3, 5), above["id"])


def test_installed_for_both_user_and_project_it_counts_each_call_once(program, model):
    program.install()
    program.install("--project", program.project)
    job = Job(program)
    other = program.shell("echo other")
    script = model.script(*[[job.call, other]] * 8)
    program.turn(script)

    assert job.runs == 2
    assert [result.count(ADVICE) for result in script.requests[3].results[:6]] == [0, 0, 1, 1, 1, 1]
    assert len(script.requests) <= 5
