"""Loops that differ a little each time, and good work that looks like them."""

import base64
import json
import random

import pytest

from tests.driving import Call, chat_under, drive, edit, read, shell, token, word

FAILING = shell("pytest", "FAILED test_total - assert 3 == 4", True)
ARTICLE = "Opening hours, tickets and guided tours of the old harbour museum. " * 8


def jiggled(n, name):
    rng = random.Random(n)
    lines = [f"[{rng.randrange(400)}] button {label}" for label in ("Search", "Filter", "Accept", name)]
    return f"Step {n}\n{ARTICLE}\n" + "\n".join(rng.sample(lines, len(lines)))


def hits(n):
    return random.Random(n).sample([" ".join(word(f"{k} {j}") for j in range(8)) for k in range(6)], 6)


def screenshot(seed, size=6000, changed_bytes=0):
    data = bytearray(b"\x89PNG\r\n\x1a\n" + random.Random(seed).randbytes(size))
    data[500:504] = changed_bytes.to_bytes(4)
    return [{"type": "image", "data": base64.b64encode(data).decode()}]


def form(n):
    return "\n".join(f'- button "{label}" [ref=e{7 * n + k}]' for k, label in enumerate(("Back", "Help", "Pay now")))


def screen(n):
    """A terminal in which the same few lines pile up."""
    return "\n".join([*(f"{word(k)} {word(-k)}" for k in range(12)), *["> :wq"] * n, f"-- INSERT -- {20 + 3 * n},1"])


REWORDINGS = [
    "The nightly backup has finished, with no errors",
    "Nightly backup finished with no errors",
    "Good news: the nightly backup has finished with no errors at all",
    "The nightly backup finished and had no errors",
    "FYI the backup has finished with no errors",
    "Just so you know, the nightly backup has finished with no errors",
]

LOOPS = {
    "one edit piled up, on a screen that keeps changing": (5, lambda n: [edit("a", "a\nb", f"Now shows {word(n)}")]),
    "known lines that scroll by": (12, lambda n: [shell("./console", screen(n).rpartition("\n")[0])]),
    "a long cycle that brings nothing, before its tenth pass": (
        40,
        lambda n: [shell(f"./probe {word(k)}", f"{word(k)} at {token(8 * n + k)}") for k in range(8)],
    ),
    "a failure that quotes the statement back": (
        6,
        lambda n: [
            Call("sql", {"q": f"SELECT {word(n)} FROM a"}, f"ERROR: access denied\nIN: SELECT {word(n)} FROM a")
        ],
    ),
    "an edit's failure that quotes the old text back": (
        6,
        lambda n: [edit(word(n), "x", f"Text not found in the file: {word(n)}")._replace(error=True)],
    ),
    "a person's no, in other words each time": (
        6,
        lambda n: [shell(f"drop-db --try {n}", f"The user rejected this call: {word(n)}", True)],
    ),
    "a host's block of details after each answer": (
        3,
        lambda n: [
            read("a")._replace(result=f"x = 1\n\n<details>\nMode: act\n{9 * n}K tokens ({n}%)\nTabs: a\n</details>")
        ],
    ),
    "empty pages with their metadata": (
        21,
        lambda n: [Call("get", {"url": f"/a?skip={n}00"}, '{"about": "schema invoices of last year", "value": []}')],
    ),
    "a poll of a process that is gone, with no flag": (
        3,
        lambda n: [Call("write_stdin", {"id": 9, "chars": ""}, "write_stdin failed: unknown process 9")],
    ),
    "a failure that quotes a value back": (
        6,
        lambda n: [Call("query", {"filter": word(n)}, f"Invalid filter '{word(n)}': use field:value", True)],
    ),
    "a failure that quotes nested arguments back": (
        6,
        lambda n: [
            Call("act", {"a": word(n)}, f'Schema mismatch in the call\nargs: {{"a": {{"b": "{word(n) * n}"}}}}', True)
        ],
    ),
    "a failure that quotes a value back, in German": (
        6,
        lambda n: [Call("suche", {"feld": word(n)}, f"Fehler: Das Feld {word(n)} ist ungültig")],
    ),
    "a person's no, to edits": (
        6,
        lambda n: [edit(word(n), "x", "The user doesn't want to proceed with this tool use.")],
    ),
    "a person's no, in words that no list has": (
        6,
        lambda n: [shell(f"git push -f origin {word(n)}", "Maria says: please leave that branch alone for today")],
    ),
    "a person's no, in Chinese": (6, lambda n: [shell(f"rm -r {word(n)}", "用户拒绝了此操作")]),
    "one message in other words": (
        10,
        lambda n: [Call("send_message", {"to": "ops", "text": REWORDINGS[n % 6] + "!" * (n // 6)}, f'{{"id": {n}}}')],
    ),
    "a dead button under a new id": (6, lambda n: [Call("browser_click", {"ref": f"e{7 * n}"}, form(n))]),
    "a dead button under a new id, and a look": (
        23,
        lambda n: [Call("browser_click", {"ref": f"e{7 * n}"}, "ok"), Call("browser_snapshot", {}, form(n))],
    ),
    "a screenshot that differs in a few bytes": (21, lambda n: [Call("screenshot", {}, screenshot(0, 6000, n))]),
    "a French clock": (3, lambda n: [Call("stock", {}, f"12 pièces, à 14h{n:02}, en {n},5 secondes")]),
    "a Japanese clock": (3, lambda n: [Call("zaiko", {}, f"在庫は12個です 14時{n:02}分07秒 所要 {n * 7 % 90}ミリ秒")]),
    "a Russian duration": (3, lambda n: [Call("sklad", {}, f"Лежит 12 штук, ответ за {n * 7 % 90} мс")]),
    "a session's token in a URL": (10, lambda n: [Call("open", {}, f"At /login?ssi={token(n) * 2}\nSign in first")]),
    "a status that is asked for and never changes": (5, lambda n: [Call("order_status", {"id": 1}, "Packed")]),
    "keys typed into an editor that was left open": (6, lambda n: [shell(":wq\necho a > b\npython b", screen(n))]),
    "a scroll at the end of the page": (3, lambda n: [Call("scroll", {"direction": "down"}, ARTICLE)]),
    "a record made again, with only its number for a receipt": (12, lambda n: [Call("add_event", {}, f"{300 + n:08}")]),
    "a look behind wrappers between runs of a failing test": (
        9,
        lambda n: [FAILING, shell(f"cd app && timeout 5 git --no-pager show HEAD~{n}", word(n))],
    ),
    "a loop on a server with a waiting word in its name": (3, lambda n: [Call("mcp__monitor__get_user", {}, "Ada")]),
    "a flaky-looking figure that goes nowhere": (21, lambda n: [shell("./probe", f"peers: {n * 37 % 23 + 40}")]),
    "only a line number changes": (3, lambda n: [shell("mvn", f"bash: line {40 + n * 3}: mvn: command not found")]),
    "only a line number changes, with no sign of failure": (3, lambda n: [shell("./a", f"sh: line {n}: Killed")]),
    "only a temporary file's name changes": (
        3,
        lambda n: [shell("./run", f'File "/tmp/tmp{word(n)}/main.py"\nImportError: no module named yaml', True)],
    ),
    "only a step counter changes": (3, lambda n: [Call("click", {"index": 4}, f"Step {n}/50\n{ARTICLE}")]),
    "only a clock changes": (3, lambda n: [shell("./sync", f"2025-03-01T10:{n:02}:07Z cannot reach the mirror")]),
    "only a duration changes": (3, lambda n: [shell("pytest", f"1 failed, 7 passed in {n % 7}.{n}s", True)]),
    "only the order of lines changes": (
        3,
        lambda n: [shell("./lint", "\n".join(random.Random(n).sample([word(k) for k in range(9)], 9)))],
    ),
    "a write with a new id each time": (
        2,
        lambda n: [Call("create_event", {"title": "Lunch"}, json.dumps({"id": 300 + n, "title": "Lunch"}))],
    ),
    "an issue filed from the shell": (
        2,
        lambda n: [shell("gh issue create -t Bug", f"https://x.test/issues/{40 + n}")],
    ),
    "a veto that counts the repeats": (3, lambda n: [Call("read", {}, json.dumps({"blocked": 1, "repeat_count": n}))]),
    "a stuck poll with ever longer timeouts": (21, lambda n: [Call("wait_for_job", {"timeout": n}, "No change")]),
    "a reworded search, with the same hits as numbered lines": (
        6,
        lambda n: [Call("search", {"q": word(n)}, "\n".join(f"{k}. {hit}" for k, hit in enumerate(hits(n))))],
    ),
    "a reworded search, with the same hits as JSON": (
        6,
        lambda n: [Call("search", {"q": word(n)}, json.dumps([{"title": hit} for hit in hits(n)]))],
    ),
    "a comment in the command": (3, lambda n: [shell(f"make  # attempt {word(n)}", "no rule to make target", True)]),
    "a new description": (3, lambda n: [Call("bash", {"command": "ls", "description": word(n)}, "a.py")]),
    "keys in another order": (3, lambda n: [Call("find", '{"a":1,"b":2}' if n % 2 else '{"b": 2, "a": 1}', "none")]),
    "a counter in the command": (6, lambda n: [shell(f"./deploy --try {n}", "Error: quota exceeded")]),
    "one unflagged error under new arguments": (
        6,
        lambda n: [Call("book", {"seat": word(n)}, "Error: payment method not found")],
    ),
    "a failure that quotes the arguments back": (
        6,
        lambda n: [Call("write", {"to": word(n)}, f'"text" is required. Arguments: {{"to": "{word(n)}"}}', True)],
    ),
    "reading on past the end": (
        6,
        lambda n: [Call("read", {"offset": 50 * n}, f"Offset {50 * n} is past the end of the file", True)],
    ),
    "new commands that are all forbidden": (
        6,
        lambda n: [shell(f"rm -r build && ./{word(n)}", "The user declined to run this command.")],
    ),
    "one block page, reported as success": (
        6,
        lambda n: [
            Call(
                "run",
                {"code": f"print(fetch('/visit?v={n}'))"},
                json.dumps({"output": "Please prove that you are human before you go on", "duration": n / 7}),
            )
        ],
    ),
    "a browser going round pages that jiggle": (
        21,
        lambda n: [Call("click", {"link": link}, jiggled(3 * n + k, link)) for k, link in enumerate(("Map", "List"))],
    ),
    "edit and revert": (13, lambda n: [edit("<", "<="), FAILING, edit("<=", "<"), FAILING]),
    "edit and revert, with new reads between": (
        25,
        lambda n: [edit("<", "<="), shell(f"./probe {n}", word(n)), edit("<=", "<"), read(n)],
    ),
    "a glance between runs of a failing test": (9, lambda n: [FAILING, read(n)]),
    "a new plan between runs of a failing test": (
        5,
        lambda n: [FAILING, Call("update_plan", {"plan": [word(n)]}, "Plan updated")],
    ),
    "an echo between runs of a failing test": (5, lambda n: [FAILING, shell(f"echo {n}", str(n))]),
    "a failed edit between runs of a failing test": (
        9,
        lambda n: [FAILING, edit(word(n), "x", "Error: the old string was not found")._replace(error=True)],
    ),
    "one change piled up": (
        6,
        lambda n: [Call("insert", {"path": "a.py", "text": "pass"}, f"[File: a.py ({90 + n} lines total)]\n{ARTICLE}")],
    ),
}

GOOD_WORK = {
    "a small count that rises": lambda n: [shell("wc -l < out.csv", str(n))],
    "a small number that falls": lambda n: [shell("./left", str(50 - n))],
    "a change in the unread middle of a huge answer": lambda n: (
        [shell("./dump", "row\n" * 40_000 + word(n) + "row\n" * 40_000)] if n < 14 else []
    ),
    "jobs that are each still running": lambda n: [
        Call("get_job", {"id": word(n)}, "This job is still running on the shared build farm, so look again later")
    ],
    "one form of message for things with names of any length": lambda n: [
        Call(
            "send_message",
            {"to": "ops", "text": f"The backup of {' '.join([word(n)] * (1 + n % 2))} has finished"},
            "ok",
        )
    ],
    "pages of numbers under a footer": lambda n: [
        Call("query", {"sql": f"SELECT a OFFSET {n}"}, f"{n} | {n * 37 % 91}\nToken usage: {n}000/900000 so far")
    ],
    "a queue drained by a subcommand": lambda n: [shell("aws sqs receive-message", json.dumps({"Id": token(n)}))],
    "different tests that each fail": lambda n: [shell(f"pytest -k {word(n)}", f"FAILED test_a.py::{word(n)}", True)],
    "an answer about tokens in an envelope": lambda n: [
        shell("./count", f"<returncode>0</returncode>\n<output>\n{n * 90} tokens in {word(n)}\n</output>")
    ],
    "rows that turn one by one": lambda n: [
        shell("./checks", "\n".join(f"{word(k)} {'pass' if k < n else 'todo'}" for k in range(50)))
    ],
    "numbered rows that turn one by one": lambda n: [
        shell("./checks", "\n".join(f"shard {k}: {'pass' if k < n else 'todo'}" for k in range(50)))
    ],
    "names parted by NULs": lambda n: [shell("find . -print0", f"café\0{word(n)}\0")],
    "a list that shrinks": lambda n: [shell("ls inbox", "\n".join(word(k) for k in range(n, 60)))],
    "a figure in the first of two like rows": lambda n: [shell("./jobs", f"job 1: {2 * n}%\njob 2: 0%")],
    "stashes dropped one by one": lambda n: [shell("git stash drop", f"Dropped refs/stash@{{0}} ({token(n)})")],
    "commits undone one by one": lambda n: [shell("git reset --hard HEAD~1", f"HEAD is now at {token(n)[:8]} wip")],
    "a queue of ids": lambda n: [Call("claim_job", {}, json.dumps({"id": token(n)}))],
    "a queue of numbers": lambda n: [shell("redis-cli lpop jobs", str(n * 37 % 53))],
    "the oldest record deleted": lambda n: [Call("delete_oldest", {}, json.dumps({"id": 900 + n * 37 % 53}))],
    "rows deleted in batches": lambda n: [Call("sql", {"q": "DELETE FROM log LIMIT 500"}, "500 rows")] if n < 5 else [],
    "a flaky test": lambda n: [shell("pytest", *[("1 passed",), ("1 failed", True)][n == 1])] if n < 5 else [],
    "a request timed": lambda n: [shell("time curl -s api", f"ok\nreal 0m{n * 7 % 5}.{n}1s")] if n < 5 else [],
    "a new revision each time": lambda n: [shell("./rotate", f"Now at {token(n)}")] if n < 5 else [],
    "slides shown one by one": lambda n: [Call("next_slide", {}, screenshot(n))],
    "a screenshot after each scroll": lambda n: [Call("scroll", {}, "ok"), Call("screenshot", {}, screenshot(n))],
    "pictures that differ in size": lambda n: [Call("camera", {}, screenshot(n, 6000 + n * 3700 % 9000))],
    "a screenshot after each click": lambda n: [
        Call("click", {"x": n, "y": 5}, "ok"),
        Call("screenshot", {}, screenshot(n)),
    ],
    "one form of message for each of many things": lambda n: [
        Call("send_message", {"to": "ops", "text": f"The backup of {word(n)} has finished"}, f'{{"id": {n}}}')
    ],
    "one message to each of many people": lambda n: [
        Call("send_message", {"to": word(n), "text": REWORDINGS[n % 6]}, f'{{"id": {n}}}')
    ],
    "lookups that each name what is missing": lambda n: [Call("get_user", {"id": word(n)}, f"No user {word(n)}", True)],
    "a tool that runs other tools": lambda n: [Call("dispatch", {"name": word(n)}, f"Tool {word(n)} not found", True)],
    "an edit by a tool that sounds like a look": lambda n: [
        Call("find_and_fix", {"rule": word(n)}, "ok"),
        shell("git status -s", "M app.py"),
    ],
    "an edit known only by its arguments": lambda n: [
        Call("view_tool", {"path": "a.py", "new_str": word(n)}, "ok"),
        shell("git status -s", "M app.py"),
    ],
    "a log kept in a file": lambda n: [shell("./job --status > out.txt; cat out.txt", f"copied {37 * n} files")],
    "a count from an unknown program": lambda n: [shell("psql -tc 'select max(n) from a'", str(1000 + 37 * n))],
    "thoughts that each say something": lambda n: [Call("think", {"thought": f"Next is the {word(n)} part"}, "Noted")],
    "tasks ticked off one by one": lambda n: [Call("TaskUpdate", {"taskId": str(n), "status": "completed"}, "Updated")],
    "a handoff after each new look": lambda n: [Call("transfer_to_billing", {}, "ok"), read(n)],
    "one look again after several others": lambda n: [read("spec"), *(read(f"{n} {k}") for k in range(4))],
    "searches that find nothing, by an exit code in JSON": lambda n: [
        shell(f"grep -r {word(n)} .", '{"output": "", "exit_code": 1, "shell": "sandbox bash"}', True)
    ],
    "paging": lambda n: [Call("read", {"path": "big.log", "offset": 100 * n}, word(n))],
    "a cursor held by the tool": lambda n: [Call("next_page", {}, f"{word(n)} {word(-n)}")],
    "pages of bare numbers": lambda n: [
        Call("next_rows", {}, "\n".join(f"{random.Random(n * 50 + k).random():.6f}" for k in range(30)))
    ],
    "scrolling that shows more": lambda n: [Call("scroll", {"direction": "down"}, f"{ARTICLE}\n{word(n)}")],
    "scrolling that only says ok": lambda n: [Call("scroll", {"direction": "down"}, "ok")] if n < 5 else [],
    "a batch that answers ok": lambda n: [Call("label", {"ticket": n}, "ok")],
    "a batch that answers nothing": lambda n: [shell(f"grep -l todo part{n}.txt")],
    "probes that find nothing, in a sentence": lambda n: [
        Call("audit", {"package": word(n)}, "No known security flaws were found for this package in the database.")
    ],
    "probes that find nothing, in JSON": lambda n: [
        Call("search", {"q": word(n)}, '{"total": 0, "partial": false, "items": [], "page": 1, "size": 9, "next": 0}')
    ],
    "probes that find nothing, by their exit status": lambda n: [
        shell(f"grep -r {word(n)} .", "Command failed with exit code 1", True)
    ],
    "a batch of writes with one receipt": lambda n: [Call("write", {"path": f"{n}.md"}, "File written successfully")],
    "lookups that differ only in a time": lambda n: [
        Call("get_departure", {"city": word(n)}, f"The next train to that city leaves platform two at {n % 24}:{n:02}")
    ],
    "lookups that differ only in an id": lambda n: [
        Call("get_order", {"id": token(n)}, f'{{"id": "{token(n)}", "plan": "basic monthly", "paid": "by debit card"}}')
    ],
    "tickets that differ only in their description": lambda n: [
        Call("create_ticket", {"project": "web", "description": word(n)}, f'{{"id": {n}}}')
    ],
    "a falling loss": lambda n: [shell("tail -1 train.log", f"epoch {n} loss {2 / (n + 1):.4f}")],
    "a log in which only the steps move": lambda n: [
        shell("tail train.log", "\n".join(f"training on the first shard, step {10 * n + k} of 900" for k in range(10)))
    ],
    "a count after each click": lambda n: [Call("click", {"text": "More"}, "ok"), Call("count_rows", {}, str(20 * n))],
    "a draining queue": lambda n: [Call("queue_length", {}, json.dumps({"pending": 900 - 7 * n}))],
    "a place in a queue": lambda n: [Call("get_ticket", {}, f"You are at position {90 - n}")],
    "a debugger's steps": lambda n: [Call("step", {}, f"Paused at line {10 + n}")],
    "a piece that crosses a board": lambda n: [Call("go", {}, f"board\n{' ' * n}@")] if n < 5 else [],
    "a coordinate": lambda n: [Call("go", {"way": "north"}, json.dumps({"x": 3, "y": n}))],
    "a file that grows": lambda n: [shell("wc -l < out.csv", str(100 + 37 * n))],
    "a poll by its name": lambda n: [Call("wait_for_job", {"id": 1}, f"{n}%")],
    "a poll by its empty input": lambda n: [Call("write_stdin", {"session": 1, "chars": ""}, word(n) * (n % 9 == 0))],
    "a poll by its sleep": lambda n: [shell("sleep 20; tail -1 build.log", f"compiling {word(n // 9)}")],
    "a poll by its result": lambda n: [
        Call("get_export", {"id": 1}, f'{{"status": "running", "at": "{word(n // 9)}"}}')
    ],
    "a poll by its state": lambda n: [Call("get_stack", {}, f'{word(n // 9)} "state": "CREATE_IN_PROGRESS"')],
    "a poll by a percentage that moves in jumps": lambda n: [Call("get_upload", {}, f"{n // 5 * 10}% complete")],
    "a poll by a flag": lambda n: [Call("get_video", {}, json.dumps({"done": False, "at": word(n // 9)}))],
    "a poll by a table's cell": lambda n: [shell("gh pr checks", f"{word(n // 9)}\tpending\t0")],
    "one command in each of many folders": lambda n: [shell(f"cd ../{word(n)}"), shell("git pull", "Up to date.")],
    "one function after each new setting": lambda n: [
        Call("python", {"code": f"model.rate={n}"}, ""),
        Call("python", {"code": "evaluate(model)"}, "accuracy 0.5"),
    ],
    "a status after each change": lambda n: [shell(f"git add part{n}.py"), shell("git status -s", "M app.py")],
    "a baseline around each edit": lambda n: [
        edit(word(n), word(n + 1)),
        shell("git stash", "Saved working directory"),
        FAILING,
        shell("git stash pop", "Dropped refs/stash"),
        FAILING,
    ],
    "going back to a list between items": lambda n: [
        Call("click", {"item": n}, f"Details of {word(n)}"),
        Call("go_back", {}, ARTICLE),
    ],
}


@pytest.mark.parametrize(("refused_by", "round_of"), LOOPS.values(), ids=LOOPS)
def test_a_loop_is_refused(refused_by, round_of):
    story = drive([call for n in range(40) for call in round_of(n)])
    assert min(2, refused_by - 1) < (story.refusal or 0) <= refused_by


@pytest.mark.parametrize("round_of", GOOD_WORK.values(), ids=GOOD_WORK)
def test_good_work_is_left_alone(round_of):
    story = drive([call for n in range(45) for call in round_of(n)])
    assert story.refused == []
    assert [story.verdicts[number].rule for number in story.advised] in ([], ["same_failure"])


def test_a_constant_call_may_ride_in_a_batch_with_one_that_advances():
    assert drive([[shell("./state", word(n)), read("a")] for n in range(40)]).refused == []


def test_a_call_that_changes_course_runs():
    tries = [shell(f"cd app && ./catalog run news.v{n}", "Error: category is missing") for n in range(6)]
    assert drive(tries).refusal == 6
    assert drive([*tries[:5], shell("cd app && ./catalog search headlines", "feed.latest")]).refused == []


def test_different_failures_between_do_not_hide_a_loop():
    failures = ["Error: quota exceeded for the project", "Error: the zone is down"]
    assert drive([shell(f"deploy --try {n}", failures[n % 5 == 4]) for n in range(30)]).rule == "same_outcome"


def test_refusals_keep_their_own_reason():
    clock = [shell("date +%S", f"{n:02}") for n in range(40)]
    story = drive(clock, rules={"no_advance": {"stop_at": 16}})
    assert story.firsts[1:] == (10, 16)
    assert {story.verdicts[number].rule for number in story.refused} == {"no_advance"}


def test_refusals_that_were_heeded_do_not_add_up_to_a_stop():
    story = drive([call for n in range(15) for call in (edit(word(n), word(-n)), FAILING, FAILING, FAILING)])
    assert (len(story.refused), story.stopped) == (15, None)


def test_a_figure_that_turned_once_advances_again_after_a_long_run():
    assert drive([shell("./train", f"loss {abs(n - 3) * 7}") for n in range(45)]).refused == []


def test_a_status_gets_two_more_calls():
    assert drive([Call("order_status", {"id": 1}, "Packed")] * 9).refusal == 5


@pytest.mark.parametrize(
    ("round_of", "refused_at"),
    [
        (lambda n: [FAILING, read(n)], 9),
        (lambda n: [Call("screenshot", {}, screenshot(0, 6000, n))], 21),
        (lambda n: [shell("./light", f"now {('red', 'green', 'amber')[n % 3]} {'!' * 40 * (n % 3)}")], 11),
        (lambda n: [read("a"), shell("date +%S", f"{n * 7 % 60:02}")], 11),
    ],
    ids=["a glance between", "a picture", "an earlier answer", "another call that moves"],
)
def test_weaker_evidence_gets_more_tries(round_of, refused_at):
    assert drive([call for n in range(40) for call in round_of(n)]).refusal == refused_at


def test_an_edit_that_is_made_again_gives_the_test_another_try():
    assert drive([edit("a", "b"), edit("b", "a"), FAILING, FAILING, edit("a", "b"), FAILING]).refused == []


def test_another_failure_is_no_way_out():
    errors = ["Error: quota exceeded"] * 4 + ["Error: the zone is down"] + ["Error: quota exceeded"] * 9
    assert drive([shell(f"deploy --try {n}", error) for n, error in enumerate(errors)]).refusal == 7


def test_failures_that_mostly_differ_are_exploration():
    errors = [f"Error: {word(n)} " * n for n in range(1, 9)] + ["Error: quota exceeded"] * 4
    assert drive([shell(f"deploy --try {n}", error) for n, error in enumerate([*errors, "ok"])]).refused == []


def test_clicks_that_bounce_between_pages_seen_before():
    def page(name):
        return f"{form(0)}\n{word(name) * (9 + 5 * name)}"

    clicks = [(1, 0), (1, 1), (2, 2), (2, 3), (1, 0), (1, 2), (2, 1), (1, 3), (2, 0), (1, 1), (2, 2), (1, 0), (2, 3)]
    assert drive([Call("click", {"ref": ref}, page(name)) for ref, name in clicks]).rule == "same_outcome"


def test_refusals_far_apart_do_not_add_up_to_a_stop():
    def round_of(n):
        return [*[shell(f"./check {word(n)}", word(n))] * 3, *(read(f"{n} {k}") for k in range(9))]

    story = drive([call for n in range(15) for call in round_of(n)])
    assert (len(story.refused), story.stopped) == (15, None)


def test_a_change_may_have_added_a_missing_tool():
    missing = [Call("deploy", {"n": n}, "Tool deploy not found", True) for n in range(9)]
    assert drive([call for n in range(9) for call in (missing[n], shell(f"./install {n}", word(n)))]).refused == []


def test_results_that_always_come_late_still_clear_the_count():
    chat, last = chat_under(), None
    for step in range(40):
        verdict = chat.check("tail", {}, step=step)
        assert verdict.action == "allow"
        if last:
            chat.record(word(step), call_id=last.call_id)
        last = verdict
