"""A failure that says that it will pass gets five tries, and a person's answer is a wait."""

import pytest

from tests.driving import Call, drive, read, shell, token, word

BUSY = Call("get_rates", {"base": "EUR"}, "503 Service Unavailable", True)
RATES = BUSY._replace(result="One euro buys 1.08 dollars", error=False)
CHECK = shell("vault token lookup", "Error: not signed in", True)


@pytest.mark.parametrize(
    "call",
    [
        lambda n: BUSY,
        lambda n: Call("search", {"q": "a"}, f'{{"error": {{"code": 429}}, "request_id": "{token(n)}"}}'),
        lambda n: Call("fetch", {"url": "a"}, "The server is busy. Please try again in a moment."),
        lambda n: shell("curl -s api", "<html><title>502 Bad Gateway</title></html>"),
        lambda n: shell("git fetch", "fatal: unable to access 'a': Recv failure: Connection reset by peer", True),
        lambda n: shell("pip install a", f"{'Collecting a ' * 90}\nReadTimeoutError: Read timed out.", True),
        lambda n: shell("kubectl logs api", "Unable to connect to the server: TLS handshake timeout", True),
        lambda n: Call("chaxun", {}, "错误：系统繁忙，请稍后再试"),  # noqa: RUF001
        lambda n: Call("read_file", {"path": "a.txt"}, "Error: timed out. Try again."),
        lambda n: Call("get_order", {"id": 7}, "Error: timed out"),
    ],
    ids=range(10),
)
def test_c2_a_passing_failure_gets_five_tries(call):
    story = drive([call(n) for n in range(12)])
    assert (story.firsts, story.rule) == ((5, 6, 8), "passing_failure")


@pytest.mark.parametrize(
    "call",
    [
        shell("make test", "waiting: connection timed out\nCommand timed out after 120 seconds", True),
        shell("tail -1 app.log", "api-2 ERROR: 503 Service Unavailable"),
        shell("docker logs api", "Listening on :80\nError: connection reset by peer"),
        Call("read", {"path": "notes.txt"}, "Ask Ann about the 429 Too Many Requests"),
        shell("./slow", "Error: timed out", True),
        Call("fetch", {"url": "a"}, "What to do about 429 Too Many Requests. " * 9),
        shell("pytest", "FAILED test_a - assert 'Service Unavailable' == 'OK'", True),
        Call("book", {"day": "32"}, "Invalid day. Please try again.", True),
    ],
    ids=range(8),
)
def test_other_failures_and_mere_mentions_get_two(call):
    assert drive([call] * 12).firsts == (2, 3, 5)


def test_a_glance_between_does_not_shorten_the_five_tries():
    assert drive([call for n in range(5) for call in (BUSY, read(n))]).refused == []


def test_a_threshold_that_the_user_set_holds_for_passing_failures():
    assert drive([BUSY] * 9, refuse_at=2, stop_at=3).firsts[1:] == (2, 3)


def test_failures_before_a_success_are_not_held_against_the_call():
    assert drive([*[BUSY] * 4, RATES] * 12).refused == []
    story = drive([*[BUSY] * 4, RATES] * 3)
    assert not {5, 10, 15}.intersection(story.advised)
    assert drive([*[BUSY] * 4, *[RATES] * 4]).refusal == 7
    assert drive([BUSY, RATES] * 30).rule == "no_advance"


@pytest.mark.parametrize(
    "tool", ["AskUserQuestion", "request_user_input", "ask_user", "question", "questionnaire", "mcp__ui__ask_human"]
)
@pytest.mark.parametrize("question", [lambda n: "Signed in now?", word])
def test_s2_a_persons_answer_is_a_wait(tool, question):
    story = drive([call for n in range(40) for call in (CHECK, Call(tool, {"question": question(n)}, "Done"))])
    assert story.rule == "known_poll_no_progress"
    assert 39 <= story.refusal <= 43


def test_an_answer_buys_one_try_and_a_failed_question_none():
    ask = Call("ask_user", {"question": "Signed in now?"}, "Done")
    assert drive([CHECK, CHECK, CHECK, ask, CHECK, CHECK]).refused == [3, 6]
    assert drive([CHECK, ask._replace(result="Error: nobody is there", error=True)] * 4).refusal == 5


def test_one_question_asked_straight_after_its_answer_is_a_repeat():
    assert drive([Call("ask_user", {"question": "Shall I go on?"}, "Yes")] * 9).firsts == (2, 3, 5)


def test_an_edit_that_fails_and_works_by_turns_is_not_forgiven():
    results = [("Error: no room", True), ("Appended", False)]
    assert drive([shell("echo a >> notes", *results[n % 2]) for n in range(30)]).refusal <= 12
