"""What each hook makes of events that are slow or hard to bring about in its real program."""

import json
import os
from itertools import count

import pytest

from headway import Guard, Verdict
from headway._hosts import screen
from headway._hosts.claude_code import hook as claude_code
from headway._hosts.codex import hook as codex
from headway._hosts.gemini_cli import hook as gemini_cli
from headway._hosts.tails import only_seen


class Host:
    def __init__(self, module, folder):
        self.module, self.guard, self.numbers = module, Guard(), count()
        self.transcript = folder / "chats" / "transcript.jsonl"
        self.transcript.parent.mkdir()
        self.transcript.touch()

    def write(self, *rows):
        with self.transcript.open("a") as file:
            file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)

    def fire(self, event, **fields):
        common = {"hook_event_name": event, "session_id": "s", "transcript_path": str(self.transcript), "cwd": "/app"}
        return self.module.respond(self.guard, common | fields, "host:", {"PATH": ""})

    def loop(self, times, **fields):
        """A letter for each call: it ran, was denied, or ended the turn."""
        return "".join(self.call(**fields) for _ in range(times))


class ClaudeCode(Host):
    def call(self, result="same", command="ls", **fields):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"c{next(self.numbers)}"}
        before = self.fire("PreToolUse", **call, **fields)
        if "continue" in before or "continue" in self.fire(
            "PostToolBatch", tool_calls=[call | {"tool_response": result}], **fields
        ):
            return "e"
        return "d" if before else "r"


class Codex(Host):
    def item(self, **payload):
        self.write({"timestamp": "2026-01-01T00:00:00.000Z", "type": "response_item", "payload": payload})

    def unhooked(self, name, args, output):
        call_id = f"c{next(self.numbers)}"
        self.item(type="function_call", call_id=call_id, name=name, arguments=json.dumps(args))
        self.item(type="function_call_output", call_id=call_id, output=output)

    def call(self):
        call_id = f"c{next(self.numbers)}"
        call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": call_id, "turn_id": "t"}
        self.item(type="function_call", call_id=call_id, name="exec_command", arguments='{"cmd": "ls"}')
        self.reply = self.fire("PreToolUse", **call)
        denied = "deny" in str(self.reply)
        if not denied:
            self.fire("PostToolUse", **call, tool_response="same")
        self.item(type="function_call_output", call_id=call_id, output="same")
        return "d" if denied else "r"


class GeminiCli(Host):
    def call(self):
        call = {"tool_name": "run_shell_command", "tool_input": {"command": "ls"}}
        if self.fire("BeforeTool", **call):
            return "d"
        self.fire("AfterTool", **call, tool_response={"llmContent": "same"})
        return "r"


@pytest.fixture
def claude(tmp_path):
    return ClaudeCode(claude_code, tmp_path)


def test_a_loop_that_ends_each_scheduled_turn_is_stopped_sooner(claude):
    claude.write({"type": "system", "subtype": "scheduled_task_fire", "prompt": "Check the queue."})
    for expected in ("rrdde", "rrde"):
        claude.fire("UserPromptSubmit", prompt="Check the queue.")
        assert claude.loop(len(expected)) == expected


def test_another_agents_message_does_not_lift_a_stop(claude):
    assert claude.loop(5, prompt_id="1") == "rrdde"
    claude.fire(
        "UserPromptSubmit", prompt='<teammate-message teammate_id="b">Thanks!</teammate-message>', prompt_id="2"
    )
    assert claude.call(prompt_id="2") == "e"


def test_the_parents_next_prompt_leaves_a_background_agents_history_alone(claude):
    claude.fire("SubagentStart", agent_id="a", prompt_id="1")
    assert [claude.call(agent_id="a", prompt_id=prompt) for prompt in "123"] == ["r", "r", "d"]


def test_a_sub_agent_that_only_looks_excuses_no_repeat(claude):
    assert claude.loop(2) + claude.call(agent_id="a") + claude.call() == "rrrd"


def test_a_sub_agents_one_edit_excuses_one_repeat_however_long_it_reads_on(claude):
    claude.loop(2)
    claude.call("", "sed -i s/a/b/ app.py", agent_id="a")
    tries = [claude.call(f"This is {name}.", f"cat {name}", agent_id="a") and claude.call() for name in "bcdef"]
    assert tries[0] == "r" and "d" in tries[:4]


@pytest.mark.parametrize("module", [claude_code, codex, gemini_cli], ids=lambda module: module.__name__)
def test_a_finished_reply_is_not_cut(tmp_path, module):
    host, chant = Host(module, tmp_path), "Let me check that once more. " * 500
    host.write({"id": "1", "type": "gemini", "content": chant})
    event = "AfterAgent" if module is gemini_cli else "Stop"
    assert host.fire(event, last_assistant_message=chant, turn_id="t") == {}


def test_a_person_may_type_one_of_gemini_clis_own_phrases(tmp_path):
    host = GeminiCli(gemini_cli, tmp_path)
    host.loop(5)
    host.fire("BeforeAgent", prompt="Please continue.")
    assert host.call() == "r"


def test_one_answer_to_each_of_many_reports_is_no_loop(claude):
    for _ in range(20):
        claude.fire("UserPromptSubmit", prompt="<task-notification>\n<task-id>b1</task-id>", prompt_id="1")
        assert claude.fire("Stop", last_assistant_message="Noted.", prompt_id="1") == {}


def test_the_name_of_a_saved_picture_is_no_news(claude):
    results = (f"[Image: source: /results/blob-{name}.png, original 30x1]" for name in ("kettle", "spoon", "cup"))
    assert [claude.call(result) for result in results] == ["r", "r", "d"]


@pytest.mark.parametrize(
    ("chars", "output", "after"),
    [
        ("", "Wall time: 5.0 seconds\nOutput:\n", "rd"),
        ("r\n", "Wall time: 0.2 seconds\nOutput:\n", "rr"),
        ("", "write_stdin failed: Unknown process id 7", "dd"),
    ],
)
def test_in_codex_a_poll_buys_one_try_and_typed_input_a_fresh_start(tmp_path, chars, output, after):
    host = Codex(codex, tmp_path)
    host.loop(2)
    host.unhooked("write_stdin", {"session_id": 7, "chars": chars}, output)
    assert host.loop(2) == after


def test_without_a_rollout_codexs_folders_are_still_told_apart(tmp_path):
    host = Codex(codex, tmp_path)
    for folder in ("/app/api", "/app/cli", "/app/web"):
        call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": folder, "turn_id": "t"}
        assert host.fire("PreToolUse", **call, cwd=folder, transcript_path=None) == {}
        host.fire("PostToolUse", **call, cwd=folder, transcript_path=None, tool_response="ok")


def test_a_goal_that_cannot_be_paused_is_left_to_the_person_and_the_model(tmp_path):
    host = Codex(codex, tmp_path)
    started = {"type": "task_started", "turn_id": "t", "turn_attribution": {"turn_trigger": "goal"}}
    host.write({"timestamp": "2026-01-01T00:00:00.000Z", "type": "event_msg", "payload": started})
    assert host.loop(5) == "rrddd"
    assert "type /goal pause" in host.reply["systemMessage"]
    give_up = {"tool_name": "update_goal", "tool_input": {"status": "blocked"}, "tool_use_id": "g", "turn_id": "t"}
    assert host.fire("PreToolUse", **give_up) == {}


@pytest.mark.parametrize(
    ("between", "prompt", "at", "after"),
    [
        ("nothing", "Go on.", "00:01", "dd"),
        ("nothing", "Go on.", "05:00", "rr"),
        ("typing", "Go on.", "00:01", "rr"),
        ("a restart", "Go on.", "00:01", "rr"),
        ("an editor", "Go on.", "00:01", "rr"),
        ("nothing", "User steering update:\n<user_input>[Background command completed successfully.", "05:00", "rd"),
    ],
)
def test_in_gemini_cli_only_a_hooks_retry_keeps_the_history(tmp_path, between, prompt, at, after):
    host = GeminiCli(gemini_cli, tmp_path)
    log = tmp_path / "logs.json"
    log.touch()
    os.utime(log, (0, 0))
    if between != "an editor":
        host.fire("SessionStart")
    host.fire("BeforeAgent", prompt="Do the job.")
    host.loop(2)
    host.fire("AfterAgent", timestamp="2020-01-01T00:00:00.000Z")
    if between == "typing":
        log.touch()
    if between == "a restart":
        host.fire("SessionStart")
    host.fire("BeforeAgent", prompt=prompt, timestamp=f"2020-01-01T00:{at}.000Z")
    assert host.loop(2) == after


def refusal_of(result):
    chat = Guard().conversation("c")
    for _ in range(2):
        chat.record(result, call_id=chat.check("read", {"path": "a"}).call_id)
    return chat.check("read", {"path": "a"})


@pytest.mark.parametrize("result", ["the", "", "é" * 999, "a line\n" * 999 + "the end"], ids=len)
def test_a_quote_stays_only_if_the_model_was_given_it(result):
    verdict = refusal_of(result)
    assert only_seen(verdict, ["other", f"Output: {result}"]) == verdict.message
    assert only_seen(verdict, []) == verdict.message.replace(f"\n{verdict.quote}\n", "\n(not quoted here)\n")


def test_a_quote_goes_if_any_of_it_was_hidden():
    assert "1234" not in only_seen(refusal_of("user: ada\npin: 1234"), ["user: ada\npin: ****"])


@pytest.mark.parametrize(
    ("tool", "args", "shown"),
    [
        ("Bash", {"command": "make \\\n  test \x1b[2J\u202e"}, "make \\ test ?[2J?"),
        ("Bash", {"command": "API_KEY=abc123 ./deploy.sh"}, "API_KEY=*** ./deploy.sh"),
        ("Bash", {"command": "echo " + "a" * 9999}, "echo " + "a" * 55 + "..."),
        ("Read", {"limit": 5, "file_path": "a.py"}, "Read a.py"),
        ("apply_patch", {"command": "*** Begin Patch"}, "apply_patch"),
        ("teleport", "{not json", "teleport"),
    ],
)
def test_the_persons_line_names_the_call_and_is_plain_text(tool, args, shown):
    verdict = Verdict("refuse", "c", reason="it ran twice")
    line = screen.line(Guard().policy.messages, verdict, tool, args)
    assert line == f"[headway] Refused `{shown}`: it ran twice. To overrule: headway allow"
