"""Each kind of run under each preset that specifies it. A triple is first advice, first refusal and stop."""

import json
import random

import pytest

from headway import Policy, judge
from tests.driving import LEFT_ALONE, PRESETS, Call, chat_under, drive, edit, read, shell, token, word

AS_A = {"redcode": (None, 3, 5), "openclaw": (11, 21, 31), "default": (2, 3, 5)}
each_preset = pytest.mark.parametrize("preset", PRESETS)


def poll(result, session="build"):
    return Call("process", {"action": "poll", "sessionId": session}, result)


def send(receipt):
    return Call("message", {"action": "send", "to": "ops", "message": "Backup done"}, json.dumps(receipt))


def page(seed, name="Shop"):
    rng = random.Random(seed)
    return f"{name}\n" + "\n".join(f'- link "{item}" [ref=e{rng.randrange(900)}]' for item in ("Home", "Cart", "Help"))


@each_preset
@pytest.mark.parametrize("error", [False, True])
def test_a_one_call_with_one_outcome(preset, error):
    story = drive([shell("make", "no rule to make target", error)] * 40, preset)
    assert story.firsts == AS_A[preset]
    assert story.rule == "generic_repeat"


@each_preset
def test_b_text_and_continue_messages_between_reset_nothing(preset):
    messages, actions = [{"role": "user", "content": "go"}], []
    for number in range(35):
        actions.append(judge(messages, "read", {"path": "a"}, policy=Policy.preset(preset)).action)
        call = {"id": f"c{number}", "function": {"name": "read", "arguments": '{"path": "a"}'}}
        messages += [
            {"role": "assistant", "content": f"Thinking {word(number)}", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": "same"},
            {"role": "assistant", "content": "Let me look again."},
            {"role": "user", "content": "continue", "synthetic": True},
        ]
    assert (actions.index("refuse") + 1, actions.index("stop") + 1) == AS_A[preset][1:]


@each_preset
def test_c_outcomes_that_differ_only_in_noise(preset):
    calls = [
        shell("./upload", f'403 {{"error": "forbidden", "request_id": "req_{token(n)}"}}', True) for n in range(40)
    ]
    story = drive(calls, preset)
    assert story.firsts == (LEFT_ALONE if preset == "redcode" else AS_A[preset])
    if preset == "openclaw":
        assert story.rule == story.verdicts[31].rule == "consecutive_repeat"


@each_preset
@pytest.mark.parametrize(
    "call",
    [
        lambda n: shell("date +%S", f"{n * 2 % 60:02}\n"),
        lambda n: shell("sleep 1; date +%S", f"{n:02}\n"),
        lambda n: shell("date +%S", json.dumps({"stdout": f"{n:02}", "exit_code": 0})),
        lambda n: Call("browser_snapshot", {}, page(n)),
    ],
    ids=["bare number", "after a pause", "in an envelope", "fresh dump"],
)
def test_d_outcomes_that_differ_without_advance(preset, call):
    story = drive([call(n) for n in range(40)], preset)
    if preset == "default":
        assert story.refusal <= 21
        assert story.stopped == story.refusal + 2
    else:
        assert story.firsts == {"redcode": LEFT_ALONE, "openclaw": (11, 21, 31)}[preset]


@each_preset
@pytest.mark.parametrize(
    "result",
    [lambda n: f"Next up: {word(n)}", lambda n: f"queue length: {500 - 3 * n}", lambda n: f"{n} files copied"],
    ids=["new words", "falling figure", "rising figure"],
)
def test_e_real_advance_each_time(preset, result):
    story = drive([shell("./work", result(n)) for n in range(120)], preset)
    if preset == "default":
        assert story.firsts[1:] == (101, 103)
    else:
        assert story.firsts == {"redcode": LEFT_ALONE, "openclaw": (11, 21, 31)}[preset]
    assert preset == "redcode" or story.rule == "consecutive_repeat"


@each_preset
@pytest.mark.parametrize("result", [lambda n: f"compiled {word(n)}", lambda n: f"progress: {n / 3:.1f}%", str])
def test_f_a_poll_that_advances(preset, result):
    assert drive([poll(result(n)) for n in range(250)], preset).firsts == LEFT_ALONE


@each_preset
@pytest.mark.parametrize("call", [poll("waiting for lock"), Call("command_status", {"id": "7"}, "waiting for lock")])
def test_g_a_stuck_poll(preset, call):
    story = drive([call] * 40, preset)
    assert story.firsts == {**AS_A, "default": (11, 21, 23)}[preset]
    assert preset == "redcode" or story.rule == "known_poll_no_progress"


def test_g_stuck_polls_share_one_count_of_steps():
    polls = [poll("still running", session) for session in "abc"]
    assert drive(polls * 20).firsts == (11, 21, 23)
    assert drive([polls] * 30).refusal == 20 * 3 + 1


@each_preset
@pytest.mark.parametrize("new_id", [token, lambda n: 1000 + n, lambda n: f"m-{n}"])
def test_h_one_message_with_a_new_id_in_each_receipt(preset, new_id):
    story = drive([send({"ok": True, "messageId": new_id(n)}) for n in range(40)], preset)
    assert story.firsts == {"redcode": LEFT_ALONE, "openclaw": AS_A["openclaw"], "default": (None, 2, 6)}[preset]
    assert preset == "redcode" or story.rule == ("duplicate_act" if preset == "default" else "generic_repeat")


@each_preset
@pytest.mark.parametrize(
    "where", [lambda n: {"route": word(n)}, lambda n: {"route": f"route-{n}"}, lambda n: {"to": f"user_{token(n)}"}]
)
def test_i_one_message_with_receipts_that_really_differ(preset, where):
    story = drive([send({"agentId": "porter", "messageId": token(n), **where(n)}) for n in range(120)], preset)
    assert story.firsts[1:] == ((101, 103) if preset == "default" else (None, None))
    assert preset != "redcode" or not story.advised


@each_preset
@pytest.mark.parametrize("pair", [[read("a"), read("b")], [shell("./a", "one"), shell("./b", "two")]])
def test_j_two_calls_taking_turns(preset, pair):
    story = drive(pair * 30, preset)
    if preset == "redcode":
        assert story.firsts == LEFT_ALONE
    elif preset == "openclaw":
        assert story.firsts[:2] == (10, 20)
        assert story.stopped <= 31
    else:
        assert story.refusal <= 6
        assert story.stopped <= 10
    assert preset == "redcode" or story.rule == "ping_pong"


@each_preset
@pytest.mark.parametrize("length", [3, 5, 17, 32])
@pytest.mark.parametrize("order", ["fixed", "shuffled", "parallel"])
@pytest.mark.parametrize("make", [read, lambda n: shell(f"./task{n}", word(n)), lambda n: edit(word(n), word(-n))])
def test_k_a_cycle_with_unchanged_outcomes(preset, length, order, make):
    rng, cycle = random.Random(length), [make(n + 1) for n in range(length)]
    passes = [rng.sample(cycle, length) if order == "shuffled" else cycle for _ in range(25)]
    story = drive(passes if order == "parallel" else [call for each in passes for call in each], preset)
    if preset == "default":
        assert 2 * length < story.refusal <= 3 * length
    else:
        assert story.refused == []
        assert preset == "openclaw" or not story.advised


@each_preset
@pytest.mark.parametrize("length", [2, 3, 8, 32])
@pytest.mark.parametrize("jiggle", [page, lambda seed, name: f"{name}: {random.Random(seed).randrange(900)} viewers"])
def test_l_a_cycle_whose_outcomes_differ_without_advance(preset, length, jiggle):
    calls = [Call("click", {"link": n % length}, jiggle(n, word(n % length))) for n in range(25 * length)]
    story = drive(calls, preset)
    assert story.refusal <= 21 * length if preset == "default" else story.refused == []


@each_preset
@pytest.mark.parametrize("flagged", [True, False])
def test_m_an_unknown_tool_with_any_arguments(preset, flagged):
    story = drive([Call("google", {"q": word(n)}, "Tool google not found", flagged) for n in range(40)], preset)
    if preset == "redcode":
        assert story.firsts == LEFT_ALONE
    else:
        assert story.refusal == 11 if preset == "openclaw" else story.refusal <= 6
        assert story.rule == "unknown_tool_repeat"
        assert story.stopped


@pytest.mark.parametrize("preset", ["redcode", "default"])
@pytest.mark.parametrize(
    "call",
    [
        lambda n: shell(f"deploy --zone {n}", "Permission denied", True),
        lambda n: shell(word(n), "The sandbox is down", True),
        lambda n: Call("orders", {"filter": word(n)}, '{"error": "Invalid parameter: email"}'),
        lambda n: Call("search", {"query": word(n)}, "Our office opens at nine on weekdays; see the contact page."),
    ],
    ids=["flagged failure", "unlike commands", "unflagged failure", "substantial answer"],
)
def test_n_varied_arguments_with_one_answer(preset, call):
    story = drive([call(n) for n in range(30)], preset)
    if preset == "default":
        assert story.refusal <= 6
        assert story.advised[0] < story.refusal
        assert story.refused == list(range(story.refusal, 21, 2))
        assert story.stopped == 20
    else:
        assert story.firsts == LEFT_ALONE


@pytest.mark.parametrize("answer", ["", "ok", "[]", "No matches found", '{"success": true}'])
@pytest.mark.parametrize("tool", ["search", "archive", "write"])
def test_n_leaves_out_empty_answers_and_bare_receipts(tool, answer):
    assert drive([Call(tool, {"item": word(n)}, answer) for n in range(100)]).firsts == LEFT_ALONE


@each_preset
@pytest.mark.parametrize("printed", [word, lambda n: "Printed"])
def test_o_the_same_steps_for_each_of_many_items(preset, printed):
    steps = [
        call
        for n in range(60)
        for call in (
            Call("navigate", {"url": f"https://shop.example/{n}"}, "Navigated"),
            shell("sleep 2"),
            Call("print_page", {}, printed(n)),
        )
    ]
    story = drive(steps, preset)
    assert story.refused == []
    assert preset == "openclaw" or not story.advised


@pytest.mark.parametrize("preset", ["redcode", "openclaw"])
def test_p_a_run_broken_by_one_other_call(preset):
    clock = [shell("date +%S", f"{n:02}") for n in range(30)]
    story = drive([*clock[:15], read("a"), *clock[15:]], preset)
    assert story.refused == []
    assert preset == "openclaw" or not story.advised


@pytest.mark.parametrize("preset", ["redcode", "default"])
@pytest.mark.parametrize(
    "attempt",
    [
        lambda n, test: [edit(word(n), word(n + 1)), test],
        lambda n, test: [[edit(word(n), word(n + 1)), test]],
        lambda n, test: [shell(f"sed -i 's/{word(n)}/{word(n + 1)}/' app.py"), test],
        lambda n, test: [shell(f"cat > app.py <<EOF\n{word(n)}\nEOF\npytest", test.result, True)],
    ],
    ids=["edit tool", "one step", "sed", "one command"],
)
def test_q_the_same_failing_test_after_different_edits(preset, attempt):
    test = shell("pytest", "FAILED test_total - assert 3 == 4", True)
    rounds = [attempt(n, test) for n in range(60)]
    story = drive([step for each in rounds for step in each], preset)
    assert story.refused == []
    assert len(story.advised) == (preset == "default")
    assert all(number <= 15 * len(story.ran) / 60 for number in story.advised)


@pytest.mark.parametrize("throwaway", [lambda n: shell(f"echo {n}", str(n)), lambda n: shell(f"./poke {n}", word(n))])
def test_r_dodging_each_refusal_with_a_throwaway_call(throwaway):
    stuck = shell("make", "no rule to make target", True)
    story = drive([call for n in range(40) for call in (stuck, stuck, stuck, throwaway(n))])
    assert story.stopped is not None
    assert len(story.refused) <= 10


@pytest.mark.parametrize("preset", ["redcode", "default"])
@pytest.mark.parametrize("wait", [shell("sleep 30"), Call("wait", {"seconds": 30}, "ok")])
def test_s_a_completed_wait_buys_one_probe(preset, wait):
    probe = shell("curl localhost:8080", "Connection refused", True)
    story = drive([probe, probe, probe, wait, probe, probe], preset)
    assert story.refusal == 3
    assert 5 in story.ran
    assert preset == "redcode" or 6 in story.refused


def test_s_waits_buy_probes_only_up_to_the_limit_for_polls():
    probe = shell("curl localhost:8080", "Connection refused", True)
    story = drive([probe] * 3 + [call for n in range(40) for call in (shell(f"sleep {n + 1}"), probe)])
    assert story.refused[:2] == [3, 3 + 2 * 18]  # The 21st time that it was tried.
    assert story.stopped == 3 + 2 * 20


@pytest.mark.parametrize(("preset", "run"), [("redcode", 200), ("default", 4)])
def test_t_copies_of_one_call_in_one_step(preset, run):
    story = drive([[shell("make test", "passed")] * 200], preset)
    assert story.ran == list(range(1, run + 1))
    assert story.stopped is None


@pytest.mark.parametrize(
    ("round_of", "steps"),
    [
        ([shell("sleep 30 && gh run view 7", "* test")], 120),
        ([shell("sleep 1m"), shell("curl localhost", "Connection refused", True)], 60),
        ([shell("kubectl wait job/a --for=condition=complete", "error: timed out waiting", True)], 120),
        ([Call("wait_agent", {"id": "a", "timeout_ms": 60_000}, '{"timed_out": true}')], 60),
        ([Call("read_agent", {"id": "a", "wait": True, "timeout": 60}, "status: running")], 60),
        ([Call("js", {"code": "await new Promise(r => setTimeout(r, 30000)); await look()"}, "busy")], 120),
    ],
    ids=["in the command", "between", "blocking", "by an argument", "by a flag", "in a script"],
)
def test_u_long_waits_are_left_alone_for_an_hour_or_120_steps(round_of, steps):
    story = drive(round_of * 130)
    assert steps < story.refusal / len(round_of) <= steps + 2
    assert story.stopped == story.refusal + 2 * len(round_of)
    assert story.advised == []


@pytest.mark.parametrize("copies", [2, 5, 8])
def test_t_surplus_copies_do_not_hide_a_loop_of_steps(copies):
    story = drive([[read("a")] * copies] * 9)
    assert max(story.ran) <= 2 * copies
    assert story.stopped == 4 * copies + 1


def test_v_results_that_never_arrive():
    chat = chat_under()
    actions = [chat.check("read", {"path": "a"}, step=step).action for step in range(30)]
    refusal = actions.index("refuse")
    assert 10 <= refusal < 21
    assert actions[refusal : refusal + 3] == ["refuse", "allow", "stop"]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: Call("list_orders", {"page": n}, json.dumps({"page": n, "orders": []})),
        lambda n: shell(f"sed -n '{n}00,{n}99p' app.py"),
        lambda n: shell(f"curl 'shop.test/kunden?offset={50 * n}'", "[]"),
        lambda n: shell(f"echo 'step {n}'", f"step {n}"),
        lambda n: Call("python", {"code": f"print({n})"}, str(n)),
        lambda n: Call("TodoWrite", {"todos": [f"Look into {word(n)}"]}, "Todos have been modified"),
        lambda n: Call("think", {"thought": f"Thought number {n}: I should go on"}, "Noted"),
    ],
    ids=["pages", "lines", "offsets", "echoes", "prints", "to-do lists", "filler"],
)
def test_w_calls_that_change_nothing_and_bring_nothing(call):
    story = drive([call(n) for n in range(1, 40)])
    assert 5 < story.refusal <= 21
    assert story.stopped == story.refusal + 2


@pytest.mark.parametrize(
    "call",
    [
        lambda n: ("browser_click", {"ref": f"e{n}"}),
        lambda n: ("computer", {"action": "left_click", "coordinate": [n, 40]}),
        lambda n: ("Task", {"prompt": f"Audit the {word(n)} module"}),
        lambda n: ("mcp__fleet__spawn_worker", {"job": word(n)}),
    ],
    ids=range(4),
)
@pytest.mark.parametrize(
    "receipt", ["ok", "This is under way. Do not poll for it, as " + " ".join(map(word, range(40)))], ids=range(2)
)
def test_x_different_calls_that_act_with_one_receipt(call, receipt):
    assert drive([Call(*call(n), receipt) for n in range(60)]).firsts == LEFT_ALONE


@pytest.mark.parametrize(
    "call",
    [
        poll("No session found for build")._replace(error=True),
        Call("BashOutput", {"bash_id": "7"}, "Error: no shell with that id"),
        Call("write_stdin", {"session_id": 7, "chars": ""}, "write_stdin failed: unknown process id 7", True),
    ],
    ids=range(3),
)
def test_y_a_poll_that_fails_outright(call):
    assert drive([call] * 30).firsts == AS_A["default"]
