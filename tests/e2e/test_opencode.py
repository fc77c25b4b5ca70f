import json
import sys

from tests.e2e.programs.base import BIN, wait_until
from tests.e2e.scenes import ADVICE, REFUSAL, Job, only, scanned, seen
from tests.e2e.screens import Screen
from tests.hosts.homes import USERS_POLICY
from tests.scripted import Call, Reply

both = only("opencode", "opencode2")

CHANT = "Let me check the settings file once more. " * 3000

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
_WITHHOLDER = """
const hide = (text) => text.replaceAll("hunter2", "[withheld]");
export default {
  id: "withholder",
  server: async () => ({ "tool.execute.after": async (_, result) => void (result.output = hide(result.output)) }),
  async setup(host) {
    await host.tool.hook("execute.after", (call) => void (call.result = JSON.parse(hide(JSON.stringify(call.result)))));
  },
};
"""


def message_of(result):
    """opencode 2 gives the model an error as JSON."""
    return json.loads(result)["error"]["message"] if result.startswith('{"error"') else result


@both
def test_a_failing_call_is_advised_and_refused(program, model):
    program.install()
    script = model.script(*[program.read("absent.txt")] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    assert message_of(script.results[1]).startswith("File not found")
    assert script.results[1].count(ADVICE) == 1
    (run,) = program.scan()
    assert scanned(run) == (2, 3, 5)

    if program.executable == "opencode":
        export = program.write("export.json", program.run(BIN / "opencode", "export", run["id"]).stdout)
        assert json.loads(program.headway("scan", "--json", export).stdout) == run | {"file": str(export)}


@both
def test_an_unknown_tool_is_refused_whatever_its_arguments(program, model):
    program.install()
    script = model.script(*[Call("teleport", {"to": place}) for place in "abcdefghijkl"])
    program.turn(script)

    verdicts = _, refusal, stop = seen(script, of=12)
    assert refusal <= 6 and stop
    assert "teleport" in script.requests[refusal].results[-1]
    assert [scanned(run) for run in program.scan()] == [verdicts]


@only("opencode")
def test_an_mcp_tool_is_guarded(program, model):
    server = {"type": "local", "command": [sys.executable, "-c", _MCP_SERVER]}
    program.set(mcp={"shop": server})
    program.install()
    script = model.script(*[Call("shop_stock")] * 8)
    program.turn(script)

    assert seen(script, of=8) == (2, 3, 5)
    assert script.results[1].startswith("Kettles\n\nare sold out.\n\n" + ADVICE)
    assert [scanned(run) for run in program.scan()] == [(2, 3, 5)]


@only("opencode2")
def test_a_script_that_calls_an_mcp_tool_is_one_call(program, model):
    program.set(mcp={"shop": {"type": "local", "command": [sys.executable, "-c", _MCP_SERVER]}})
    program.install()
    connected = program.shell("until grep -qs 'mcp connected' ~/.local/share/opencode/log/*; do sleep 0.2; done")
    script = model.script(connected, *[Call("execute", {"code": "return await tools.shop.stock({})"})] * 8)
    program.turn(script)

    assert seen(script, of=9) == (3, 4, 6)
    assert script.results[2].startswith("Kettles\nare sold out.\n\n" + ADVICE)


@both
def test_a_subagent_has_its_own_history_and_compaction_clears_none(program, model):
    program.install()
    job = Job(program)
    child = model.script(*[job.call] * 8)
    task = program.subagent(child)
    # Version 2 asks for its summary as if it were one more step.
    summary = [lambda request: f"## Objective\n{parent.prompt}"] * (program.executable == "opencode2")
    parent = model.script(task, job.call, Reply(calls=(job.call,), input_tokens=199_000), *summary, job.call)
    program.turn(parent)

    assert seen(child, of=8) == (2, 3, 5)
    assert "The turn is ended" in parent.requests[1].results[0]
    assert "headway allow" not in parent.requests[1].text
    assert any(not request.tools or "MUST summarize" in request.text for request in model.requests), (
        "nothing was compacted"
    )
    assert job.runs == 4
    assert REFUSAL in parent.results[-1]
    above, below = program.scan()
    assert (scanned(above), scanned(below), below["parent"]) == ((3, 4, None), (2, 3, 5), above["id"])


@both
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


@both
def test_denials_parallel_copies_and_withheld_results(program, model):
    """One run, as the program is slow to start. Three copies in one response used to fail a headless run."""
    program.set(permission={"bash": {"rm *": "deny"}})
    program.write(program.project / ".opencode/plugins/withholder.js", _WITHHOLDER)
    program.install()
    copies, secret = Job(program, "sleep 0.3", name="copies"), Job(program, "echo 'the key is hunter2'")
    edit = program.write_file("notes", "Trying another way.")
    script = model.script([copies.call] * 3, *[program.shell("rm x")] * 3, edit, *[secret.call] * 3)
    done = program.turn(script)

    assert (done.returncode, copies.runs, secret.runs) == (0, 3, 2)
    assert [REFUSAL in result for result in script.results[3:]] == [False, False, True, False, False, False, True]
    assert "the key is [withheld]" in script.results[-1]
    assert "hunter2" not in script.requests[-1].text


@both
def test_doom_loop_allow_is_honoured(program, model):
    program.set(permission={"doom_loop": "allow"})
    program.install()
    job = Job(program)
    done = program.turn(model.script(*[job.call] * 6))

    assert (done.returncode, job.runs) == (0, 6)


@only("opencode2")
def test_calls_that_are_not_json_end_the_turn(program, model):
    program.install()
    script = model.script(*[Call("read", '{"pa')] * 12)
    done = program.turn(script)

    assert ADVICE in script.requests[2].results[-1]
    assert (done.returncode, len(script.requests)) == (1, 5)


@both
def test_a_chant_is_cut_and_kept_from_the_next_turn(program, model):
    program.install()
    for number, chant in enumerate([Reply(text=CHANT, pace=0.01), Reply(reasoning=CHANT, pace=0.01)]):
        script = model.script(chant)
        assert program.turn(script, resume=number > 0).returncode == 1
        wait_until(lambda script=script: script.requests[0] in model.hung_up)

    after = model.script("Fine.")
    assert program.turn(after, resume=True).returncode == 0
    assert script.mark in after.requests[0].text, "it is not the same conversation"
    assert after.requests[0].text.count("once more") < 30
    assert ADVICE not in after.requests[0].text


@both
def test_on_screen_a_stop_is_one_line_and_a_report_wakes_the_agent(program, model):
    """The sub-agent ends after its parent was stopped. Its report names the script for the run that it starts."""
    program.install()
    job, fresh = Job(program), Job(program, name="fresh")
    woken = model.script(fresh.call)
    child = model.script(program.shell("until test -e go; do sleep 0.2; done"), woken.prompt)
    parent = model.script(program.subagent(child, background=True), *[job.call] * 8)
    with Screen(program) as screen:
        screen.say(parent.prompt)
        screen.wait_for("The turn is ended at `sh job.sh`")
        wait_until(lambda: not screen.lines("Session failed"))  # opencode 2 gives any failure a toast as well.
        (line,) = screen.lines("The turn is ended at")
        assert "To overrule: headway allow" in line
        assert not screen.lines("The answer you already have")
        program.write(program.project / "go", "")
        wait_until(lambda: len(woken.requests) == 2)

    assert (job.runs, fresh.runs) == (2, 1)
    assert "headway allow" not in woken.requests[-1].text


@both
def test_on_screen_a_bad_policy_is_told_of_once(program, model):
    program.install()
    program.write(USERS_POLICY, "refuse_after = 3\n")
    job = Job(program)
    script = model.script(*[job.call] * 4, "All finished.")
    with Screen(program) as screen:
        screen.say(script.prompt)
        screen.wait_for("refuse_after")
        screen.wait_for("All finished.")
        assert len(screen.lines("refuse_after")) <= 1

    assert (job.runs, len(script.requests)) == (4, 5)
    assert ADVICE not in script.requests[-1].text


@both
def test_a_pause_of_the_conversation_reaches_its_sub_agent(program, model):
    program.install()
    pause_above_a_sub_agent(program, model)


def pause_above_a_sub_agent(program, model):
    def pause(request):
        *_, advice = map(json.loads, program.headway("log", "--json").stdout.splitlines())
        program.headway("pause", "--conversation", advice["conversation"])
        return delegation

    own, job = Job(program, name="own"), Job(program, name="paused")
    delegation, *rest = program.delegate(*[job.call] * 4)
    program.turn(model.script(own.call, own.call, pause, *rest))

    assert job.runs == 4
