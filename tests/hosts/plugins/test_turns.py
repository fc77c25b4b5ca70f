"""What each plugin tells the guard of turns, sub-agents and replies, and what it shows the person."""

import pytest

from tests.e2e.scenes import ADVICE, REFUSAL
from tests.hosts.homes import USERS_POLICY
from tests.hosts.plugins import ANSWER

CHANT = "Let me check the settings file once more. "


def only(*kinds):
    return pytest.mark.parametrize("host", kinds, indirect=True)


with_sub_agents = only("openclaw", "opencode", "opencode2")


def stopped(host, by="person", **where):
    host.say(by, **where)
    results = host.loop(8, **{"session": where["session"]} if where else {})
    assert host.ended
    return results


@pytest.mark.parametrize("failed", [False, True])
def test_a_loop_is_advised_refused_and_ended(host, failed):
    host.say()
    first, second, *refused = host.loop(8, failed=failed)
    assert first == ANSWER and second.startswith(f"{ANSWER}\n\n{ADVICE}")
    assert (host.runs, len(refused), host.ended) == (2, 3, True)
    assert all(result.startswith(REFUSAL) and ANSWER in result for result in refused)


def test_the_person_gets_one_line_and_the_model_is_not_told_how_to_overrule(host):
    results = stopped(host)
    host.finish()
    assert len(set(host.shown)) == len(host.shown) <= 2
    assert "The turn is ended" in host.shown[-1]
    assert all("`sh job.sh`" in line and line.endswith("headway allow") and "\n" not in line for line in host.shown)
    assert "headway allow" not in "".join(results)


@only("openclaw", "opencode", "pi")
def test_refusals_that_end_no_turn_are_shown_once(host):
    host.say()
    host.loop(4)
    host.finish()
    (line,) = host.shown
    assert "Refused `sh job.sh`" in line


def test_the_users_own_last_words_stand_for_the_line_at_a_stop(host):
    host.home.write(USERS_POLICY, '[messages]\nfinal = "Sorry, I got stuck."')
    stopped(host)
    host.finish()
    assert host.shown[-1] == "Sorry, I got stuck."


def test_after_a_stop_the_person_can_have_it_run_ten_times(host):
    stopped(host)
    host.say()
    host.loop(10)
    assert (host.runs, host.ended) == (12, False)


def test_headway_allow_overrules_a_refusal(host):
    host.say()
    host.loop(3)
    assert host.home.headway("allow").exit_code == 0
    assert host.loop(6) == [ANSWER] * 6


def test_a_pause_reaches_a_running_plugin(host):
    host.say()
    host.loop(2)
    host.home.headway("pause")
    assert host.loop(4) == [ANSWER] * 4
    host.finish()
    (line,) = host.shown
    assert "paused until" in line


@with_sub_agents
@pytest.mark.parametrize("command", [("pause",), ("allow", "sh *")], ids=["pause", "allow"])
def test_what_is_overruled_in_one_conversation_is_so_for_all_below_it(host, command):
    host.say(session="other")
    host.say()
    host.call(args={"command": "true"})
    assert host.home.headway(*command, "--conversation", ":main").exit_code == 0
    host.spawn("a")
    host.spawn("b", parent="a")
    assert host.loop(4, session="a") == host.loop(4, session="b") == [ANSWER] * 4
    assert host.loop(3, session="other")[-1].startswith(REFUSAL)


def test_the_mode_variable_reaches_the_child(host, monkeypatch):
    monkeypatch.setenv("HEADWAY_MODE", "observe")
    host.say()
    assert host.loop(6) == [ANSWER] * 6


def test_an_event_lifts_a_stop_and_keeps_the_history(host):
    stopped(host)
    host.say("event")
    first, second = host.loop(2)
    assert first.startswith(ANSWER) and second.startswith(REFUSAL)


def test_the_hosts_own_message_lifts_no_stop(host):
    stopped(host)
    host.say("host")
    host.finish()
    assert host.ended


@with_sub_agents
@pytest.mark.parametrize(("tool", "failed", "runs"), [("write", False, 4), ("write", True, 2), ("read", False, 2)])
def test_only_a_sub_agents_edit_lets_its_parent_test_again(host, tool, failed, runs):
    host.say()
    results = []
    for name in "abcd":
        host.spawn(name)
        host.call(tool, {"path": name}, f"Done with {name}.", failed=failed, session=name)
        results.append(host.call())
    assert sum(result.startswith(ANSWER) for result in results) == runs


@with_sub_agents
def test_an_edit_by_a_parent_or_a_sibling_lets_a_sub_agent_test_again(host):
    host.say()
    host.spawn("a")
    host.spawn("b")
    for editor in ("main", "b"):
        host.loop(2, session="a")
        host.call("write", {"path": editor}, f"Wrote {editor}.", session=editor)
    assert REFUSAL not in host.call(session="a")
    assert host.runs == 7


@with_sub_agents
def test_a_sub_agent_that_repeats_one_edit_excuses_nothing(host):
    host.home.write(USERS_POLICY, "[tools.write]\nunlimited = true\n")
    host.say()
    host.spawn("a")
    for _ in range(3):
        host.call("write", {"path": "a"}, "Wrote a.", session="a")
        result = host.call()
    assert result.startswith(REFUSAL)


def test_a_result_that_another_plugin_withheld_is_never_quoted(host):
    host.say()
    *_, refusal = host.loop(3, answer="the key is hunter2", withheld="hunter2")
    assert refusal.startswith(REFUSAL)
    assert "the key is" not in refusal


def test_a_chant_is_cut_once(host):
    host.say()
    for _ in range(150):
        host.stream(CHANT)
    host.hook("settle")
    host.finish()
    assert [what for what, _ in host.asked].count("abort") == len(host.shown) == 1


def test_a_response_that_the_model_ended_by_itself_is_not_cut(host):
    host.say()
    host.reply(CHANT * 150)
    host.finish()
    host.say("host")
    assert (host.call(), host.ended, host.shown) == (ANSWER, False, [])


def test_long_honest_text_is_left_alone(host):
    host.say()
    for number in range(300):
        host.stream(f"| item {number} | {number * 37 % 101} | {'yes' if number % 3 else 'no'} |\n")
    host.hook("settle")
    assert (host.call(), host.ended) == (ANSWER, False)


@pytest.mark.parametrize(("by", "is_ended"), [("host", True), ("person", False), ("event", False)])
def test_replies_that_say_nothing_new_are_ended_if_the_host_keeps_asking(host, by, is_ended):
    host.say()
    for _ in range(6):
        host.reply("There is nothing left to do.")
        host.finish()
        host.say(by)
    host.call()
    assert host.ended == is_ended


@only("opencode", "opencode2")
def test_doom_loop_allow_is_honoured(host):
    host.allow_repeats()
    host.say()
    assert host.loop(8) == [ANSWER] * 8


@only("opencode")
@pytest.mark.parametrize(("theirs", "then"), [({}, "allow"), ({"*": "allow"}, "allow"), ({"doom_loop": "ask"}, "ask")])
def test_opencodes_own_prompt_is_off_unless_the_user_set_it(host, theirs, then):
    (settings,) = host.hook("config", {"permission": theirs})["args"]
    assert settings["permission"] == theirs | {"doom_loop": then}
    stopped(host)


@only("opencode", "opencode2")
def test_after_a_restart_a_stored_refusal_does_not_tell_the_model_how_to_overrule(host):
    host.say()
    host.loop(3)
    assert "headway allow" in str(host.stored)
    host.close()
    restarted = type(host)(host.home)
    restarted.stored, host._node = host.stored, None
    sent = (
        restarted.request("main", info={"id": "next"}, parts=[])
        if host.kind == "opencode"
        else restarted.request("main")
    )
    restarted.close()
    assert REFUSAL in str(sent) and "headway allow" not in str(sent)


@only("openclaw")
class TestOpenClaw:
    def test_a_call_with_no_run_is_not_judged(self, host):
        stopped(host)
        for _ in range(8):
            event = {"toolName": "agents_list", "params": {}, "toolCallId": host.new_id()}
            assert "returned" not in host.hook("before_tool_call", event, {"sessionKey": "main"})

    @pytest.mark.parametrize("shape", [str, lambda text: [{"type": "text", "text": text}]], ids=["text", "list"])
    def test_results_of_the_claude_cli_runtime_are_read(self, host, shape):
        def is_refused(answer):
            event = {"toolName": "exec", "params": {"command": "sh job.sh"}, "toolCallId": host.new_id()}
            context = {"sessionKey": "main", "sessionId": "main", "runId": "run"}
            blocked = "returned" in host.hook("before_tool_call", event, context)
            host.hook("after_tool_call", event | {"result": shape(answer)}, context)
            return blocked

        assert not any(is_refused(f"build running: {number} of 9 targets done") for number in range(8))
        assert any(is_refused("build failed") for _ in range(25))

    def test_the_sessions_entry_is_written_after_its_transcript(self, host):
        stopped(host)
        host.finish()
        assert [what for what, _ in host.asked][-2:] == ["show", "entry"]

    def test_a_message_in_mid_run_starts_a_turn(self, host):
        host.say()
        host.loop(2)
        host.say(same_run=True)
        assert host.call() == ANSWER

    def test_a_cut_response_is_stored_without_its_junk_however_late_the_abort(self, host):
        host.say()
        host.stream(CHANT * 100)
        host.hook("settle")
        said = [{"type": "text", "text": "The cause is a typo. " + CHANT * 1000}]
        (kept,) = host.write(role="assistant", content=said, stopReason="aborted")["message"]["content"]
        assert kept["text"].startswith("The cause is a typo.") and len(kept["text"]) < 300

    def test_a_compaction_starts_none(self, host):
        host.say()
        host.loop(2)
        run = host.contexts["main"]
        host.hook("model_call_started", {}, run | {"runId": f"{run['runId']}:compaction:1"})
        host.hook("model_call_started", {}, run)
        assert host.call().startswith(REFUSAL)

    def test_advice_sent_as_a_message_starts_none(self, host):
        host.say()
        host.loop(2)
        host.write(role="user", content="[headway] Some advice.")
        host.hook("model_call_started", {}, host.contexts["main"])
        assert host.call().startswith(REFUSAL)

    @pytest.mark.parametrize("key", ["main", "agent:main:main:heartbeat", "agent:main:cron:job:run:{}"])
    def test_a_scheduled_loop_is_ended_sooner_at_the_next_beat(self, host, key):
        beats = [
            stopped(host, "schedule", session=key.format(beat), session_id=None if key == "main" else beat)
            for beat in "ab"
        ]
        assert [len(results) for results in beats] == [5, 4]

    def test_a_script_that_waits_may_poll(self, host):
        host.say()
        host.loop(8, tool="exec", args={"code": "await new Promise(done => setTimeout(done, delay)); return status()"})
        assert (host.runs, host.ended) == (8, False)

    def test_a_call_that_was_denied_is_a_failure(self, host):
        host.say()
        blocked = []
        for _ in range(3):
            event = {"toolName": "exec", "params": {"command": "rm x"}, "toolCallId": host.new_id()}
            blocked.append("returned" in host.hook("before_tool_call", event, host.contexts["main"]))
            result = {"content": [{"type": "text", "text": "Denied."}], "details": {"status": "blocked"}}
            host.hook("after_tool_call", event | {"result": result}, host.contexts["main"])
            host.hook("model_call_started", {}, host.contexts["main"])
        assert blocked == [False, False, True]
