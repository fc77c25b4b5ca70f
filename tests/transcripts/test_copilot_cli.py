import pytest

from tests.transcripts.building import TURN, callers, changed_before, lines, responses, story, turns, verdicts


def event(type, agent=None, **data):
    return {"type": type, "data": data, **({"agentId": agent} if agent else {})}


START = [event("session.start", sessionId="s"), event("user.message", content="go")]


def step(id, tool="bash", agent=None, **outcome):
    return [
        event("assistant.message", agent, content="", toolRequests=[{"toolCallId": id, "name": tool, "arguments": {}}]),
        event("tool.execution_start", agent, toolCallId=id, toolName=tool, arguments={}),
        event("tool.execution_complete", agent, toolCallId=id, **({"success": True} | outcome)),
    ]


def test_a_loop_whose_every_command_has_a_new_shell(run_of):
    steps = (step(f"c{n}", result={"content": f"notes\n<shellId: {n} completed with exit code 0>"}) for n in range(6))
    run = run_of(lines(*START, *(row for rows in steps for row in rows)))
    assert (run.id, run.format, verdicts(run)) == ("s", "copilot-cli", (3, 5))


def test_calls_that_no_message_asked_for(run_of):
    rows = [row for id in "ab" for row in step(id, result={"content": "x"})[1:]]
    assert story(run_of(lines(*rows))) == [[("bash", {}, "x")]] * 2


def test_responses_failures_and_who_began_a_turn(run_of):
    run = run_of(
        lines(
            *START,
            event("session.usage_record", usage={"inputTokens": 100, "outputTokens": 10}),
            event("assistant.message", content="Look", reasoningText="hm", chunkIndex=0),
            event("assistant.message", content="ing.", chunkIndex=1),
            event("user.message", content="continue", isAutopilotContinuation=True),
            *step("a", "view", success=False, error={"message": "Path does not exist"}),
            event("system.notification", content="A shell has completed.", kind={"type": "shell_completed"}),
            event("system.notification", content="Rules were found.", kind={"type": "instruction_discovered"}),
            event("user.message", content="A skill", source="skill-pdf"),
            *step("b", result={"content": "no"}, shellExecution={"exitCode": 3}),
            event("user.message", content="stop"),
        )
    )
    assert story(run) == [TURN, [("view", {}, ("error", "Path does not exist"))], [("bash", {}, ("error", "no"))], TURN]
    assert (responses(run)[0], turns(run)) == (("Looking.", "hm", 110), [None, "host", "event", "host", "person"])


def test_a_sub_agent_is_a_run_and_a_persons_command_changes_the_world(runs_of):
    main, sub = runs_of(
        lines(
            *START,
            *step("a", "create", "helper", result={"content": "Created"}, fileEdits=[{"path": "a"}]),
            event("tool.user_requested", toolCallId="u", toolName="bash"),
            *step("u", isUserRequested=True, result={"content": "x"})[1:],
        )
    )
    assert (story(main), changed_before(main), callers(main)) == ([TURN], [1], ["helper"])
    assert (sub.id, sub.parent, story(sub)) == ("helper", "s", [[("create", {}, "Created")]])


@pytest.mark.parametrize(("tool", "refused"), [("create", None), ("view", 3)])
def test_a_test_after_each_sub_agent_is_a_loop_only_if_they_change_nothing(runs_of, tool, refused):
    rows = []
    for name in "abcdef":
        done = event("tool.execution_complete", name, toolCallId=name, result={"content": f"File {name}.py"})
        began = event("tool.execution_start", name, toolCallId=name, toolName=tool, arguments={"path": f"{name}.py"})
        rows += [*step(f"test {name}", "run_tests", result={"content": "1 failed"}), began, done]
    assert verdicts(runs_of(lines(*START, *rows))[0])[0] == refused


def test_polling_a_quiet_command_is_no_loop(run_of):
    rows = [
        row
        for id in "abcdefghij"
        for row in (
            event("tool.execution_start", toolCallId=id, toolName="read_bash", arguments={"shellId": "4", "delay": 30}),
            event("tool.execution_complete", toolCallId=id, result={"content": "<shellId: 4 is still running>"}),
        )
    ]
    assert verdicts(run_of(lines(*START, *rows))) == (None, None)
