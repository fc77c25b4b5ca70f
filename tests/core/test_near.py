"""One call in many variations, changes that are no news, and honest work that looks like either."""

import json
import random

import pytest

from headway._core.policy import Settings
from headway._core.profile import Profiles
from tests.driving import Call, drive, edit, read, shell, token, word

PADDED = [
    "harbour museum hours",
    "harbour museum opening hours",
    "opening hours of the harbour museum",
    "harbour museum opening hours today",
    "harbour museum hours weekend opening",
    "what are the harbour museum's visiting hours",
    "harbour museum official opening hours schedule",
    "harbour museum hours and schedule",
]
REWORDED = [
    "how to cancel a subscription",
    "cancel subscription steps",
    "steps for cancelling my subscription online",
    "subscription cancellation guide",
    "guide to cancel subscription plan",
    "cancel plan subscription help",
    "help with subscription cancellation",
]
CHINESE = [
    "退款政策",
    "退款政策说明",
    "公司退款政策",
    "退款政策详细说明",
    "最新退款政策",
    "退款政策是什么",
    "查询退款政策",
]
SIGN_OFFS = (
    ["The migration", "My work", "Everything", "The assigned job"],
    ["is complete", "has been finished", "is wrapped up"],
    [".", ", nothing remains.", " and verified.", "; standing by."],
)
CITIES = ["Oslo", "New York", "Lima", "Rio de Janeiro", "Cairo", "San Jose", "Pune", "Cape Town", "Kyiv"]
FRUITS = ["apples", "blood oranges", "pears", "limes", "passion fruit"]
TRACE = [f"    at {word(k)} ({word(-k)}.ts:{k + 3})" for k in range(70)]


def pick(seed, items):
    return random.Random(str(seed)).choice(items)


def nth(items, n):
    return items[n % len(items)]


def hits(n, pool=range(5)):
    rng = random.Random(n)
    found = rng.sample(list(pool), 4)
    return "\n".join(f"{at + 1}. {word(k)}.md (relevance {rng.random():.2f}): {word(-k)}" for at, k in enumerate(found))


def phone(n, top=0):
    rows = (f"<node text='{word(k)}' y='{200 + 90 * (k - top)}'/>" for k in range(top, top + 8))
    return "\n".join([f"<node desc='Battery {90 - n // 2}%'/>", f"<node text='9:{10 + n}'/>", *rows])


def page(line):
    return "\n".join(["[1]<button>Agree</button>", "[2]<button>Options</button>", "[3]<a>Help</a>", line, "Imprint"])


def search(query, answer, error=False):
    return Call("kb_search", {"query": query}, answer, error)


def tap(x, y, n):
    args = {"action": "tap", "x": x, "y": y, "narration": f"Now I press {word(n)} to go on"}
    return Call("android", args, f"Tapped ({x}, {y})")


LOOPS = {
    "a padded query that finds nothing": (6, lambda n: [search(nth(PADDED, n), "[]")]),
    "a reworded query that finds nothing": (6, lambda n: [search(nth(REWORDED, n), "No results found.")]),
    "a query that is quoted back": (6, lambda n: [search(nth(PADDED, n), f"No results for '{nth(PADDED, n)}'")]),
    "a query that is quoted back in JSON": (
        6,
        lambda n: [search(nth(REWORDED, n), json.dumps({"query": nth(REWORDED, n), "hits": []}))],
    ),
    "a query that fails by name": (
        6,
        lambda n: [search(nth(PADDED, n), f"Error: article not found: {nth(PADDED, n)}", True)],
    ),
    "a query in Chinese": (6, lambda n: [search(nth(CHINESE, n), "没有结果")]),
    "a query that only grows": (6, lambda n: [search(" ".join(map(word, range(n + 2))), "")]),
    "a query with a new look between": (11, lambda n: [search(nth(PADDED, n), "[]"), read(n)]),
    "a query with another limit": (6, lambda n: [Call("find_mail", {"query": "invoice", "max_results": 5 + n}, "[]")]),
    "hits in another order with new scores": (9, lambda n: [search(nth(REWORDED, n), hits(n))]),
    "a sign-off in new words": (
        22,
        lambda n: [Call("report_back", {"note": " ".join(pick((n, each), each) for each in SIGN_OFFS)}, "Received")],
    ),
    "a test through another tail": (
        13,
        lambda n: [shell(f"yarn jest | tail -n {(k := pick(n, range(10, 60)))}", "\n".join(TRACE[-k:]), True)],
    ),
    "a log with another length": (
        13,
        lambda n: [shell(f"docker logs --tail {(k := pick(-n, range(10, 60)))} api", "\n".join(TRACE[-k:]))],
    ),
    "a grep with other flags": (6, lambda n: [shell(f"grep {nth(['-r', '-rn', '-ri', '-rl', '-rw', '-R'], n)} tax .")]),
    "swipes of any length, as the battery drains": (
        8,
        lambda n: [Call("swipe", {"from_y": 900 + n, "to_y": pick(n, range(99, 400))}, phone(n))],
    ),
    "one swipe, as the battery drains": (12, lambda n: [Call("swipe", {"way": "up"}, phone(n))]),
    "scrolls that quote their distance": (
        8,
        lambda n: [Call("wheel", {"dy": 300 + 37 * n}, f"Moved by {300 + 37 * n}px\n{page('News')}")],
    ),
    "scrolls, and a look that stays": (
        23,
        lambda n: [Call("scroll", {"dy": 300 + 37 * n}, "ok"), Call("snapshot", {}, page("News"))],
    ),
    "taps with a commentary": (12, lambda n: [tap(pick(n, range(536, 544)), pick(-n, range(1200, 1208)), n)]),
    "a click beside an advert": (6, lambda n: [Call("click", {"index": 1}, page(f"Advertisement: {word(n)}"))]),
    "a click beside a line that rotates": (
        22,
        lambda n: [Call("click", {"index": 1}, page(f"Trending now: {word(pick(n, range(12)))}"))],
    ),
    "a new thread for each answer": (
        12,
        lambda n: [Call("consult", {"prompt": "Review it"}, json.dumps({"threadId": f"t-{900 + n}", "text": "Fine"}))],
    ),
    "a snapshot under a new name": (
        21,
        lambda n: [
            Call("page_click", {"uid": "3_4"}, f"Clicked. The page is in /tmp/state-{100 + n}.txt"),
            shell(f"cat /tmp/state-{100 + n}.txt", page("News")),
        ],
    ),
    "a snapshot that is taken under a new name": (
        22,
        lambda n: [
            Call("click", {"selector": "#buy"}, "Clicked"),
            Call("take_snapshot", {}, f"Saved to snap_{n:04}.json"),
            Call("read_file", {"path": f"snap_{n:04}.json"}, page("News")),
        ],
    ),
    "a status in which only the idle time moves": (
        23,
        lambda n: [Call("worker_info", {"id": 1}, f"state: busy\nidle_secs: {n}")],
    ),
}

GOOD_WORK = {
    "greps for different things": lambda n: [shell(f"grep -rn 'def {word(n)}' src | head -{20 + n}")],
    "one grep in different folders": lambda n: [Call("grep", {"pattern": "old api", "path": word(n)}, "No matches")],
    "one form of query for each place": lambda n: [search(f"outages reported in {nth(CITIES, n).lower()} today", "[]")][
        : n < 9
    ],
    "a grid of queries": lambda n: [search(f"recall of {FRUITS[n // 9]} sold in {nth(CITIES, n).lower()}", "[]")],
    "patterns that differ by a word": lambda n: [
        Call(
            "grep", {"pattern": nth(["import os", "from os import", "import sys", "from sys import"], n) + " " * n}, ""
        )
    ],
    "formulas in the same few words": lambda n: [search(f"total {'<>'[n % 2]}{'=' * (n // 2)} paid", "[]")],
    "files with Chinese names": lambda n: [Call("stat", {"path": f"退款政策/{'说明' * (n + 1)}"}, "[]")],
    "a rising price limit": lambda n: [Call("find_hotels", {"city": "Oslo", "max_price": 50 + n}, "[]")],
    "one part after another that is not stocked": lambda n: [Call("lookup_part", {"sku": f"P-{n}"}, "No such part")],
    "one query for each number": lambda n: [search(f"unpaid invoice {1000 + n}", "No results found.")],
    "three wordings for each of many things": lambda n: [
        search(f"{word(n)} {more}", "[]") for more in ("licence", "licence terms", "licence terms commercial")
    ],
    "the same, with the longest wording first": lambda n: [
        search(f"{word(n)} {more}", "[]") for more in ("licence terms commercial", "licence terms", "licence")
    ],
    "many names in many wordings": lambda n: [
        search(
            nth(["refund policy of {}", "current {} refund policy", "refund policy {} terms"], n).format(
                word(n).title()
            ),
            "[]",
        )
    ],
    "a query cut down until it finds something": lambda n: [search(" ".join(map(word, range(8 - n))), "[]")][: n < 7],
    "rewordings that each find more": lambda n: [search(nth(REWORDED, n) + "?" * n, hits(n, range(3 * n, 3 * n + 5)))],
    "rewordings, and a hit read after each": lambda n: [search(nth(REWORDED, n), hits(n)), read(n)][: 2 * (n < 5)],
    "ever more of one output": lambda n: [shell(f"make | tail -{5 * n + 5}", "\n".join(TRACE[-5 * n - 5 :]))][: n < 14],
    "another tail after each edit": lambda n: [
        edit(word(n), word(n + 1)),
        shell(f"make | tail -{20 + n % 7}", "\n".join(TRACE[-20:]), True),
    ],
    "a log that grows": lambda n: [shell(f"tail -{9 + n % 3} a.log", "\n".join(TRACE[n : n + 9 + n % 3]))],
    "swipes that show more": lambda n: [Call("swipe", {"to_y": pick(n, range(99, 400))}, phone(n, top=n))],
    "scrolls that only say ok": lambda n: [Call("scroll", {"dy": 300 + 37 * n}, "ok")],
    "taps on a keypad": lambda n: [tap(200 + 150 * pick(n, range(3)), 900 + 150 * pick(-n, range(4)), n)],
    "taps along a slider": lambda n: [tap(200 + 5 * n, 900, n)],
    "taps on one button, and a new screen after each": lambda n: [
        tap(pick(n, range(536, 544)), 1200, n),
        Call("dump_screen", {}, phone(n, top=n)),
    ],
    "boxes ticked one by one": lambda n: [Call("click", {"ref": f"e{n}"}, "ok"), Call("get_url", {}, "a.test/form")],
    "a quiz in which one line changes": lambda n: [Call("click", {"index": 1}, page(f"Question: {word(n)}?"))],
    "a battery that is watched": lambda n: [Call("get_power", {}, f"Battery {90 - n}%")],
    "snapshots that differ": lambda n: [
        Call("page_click", {"uid": "3_4"}, f"Clicked. The page is in /tmp/state-{100 + n}.txt"),
        shell(f"cat /tmp/state-{100 + n}.txt", page(word(n))),
    ],
    "new answers in new threads": lambda n: [
        Call("consult", {"prompt": "Go on"}, json.dumps({"threadId": token(n), "text": word(n)}))
    ],
    "findings noted one by one": lambda n: [
        Call(
            "report_back",
            {"note": nth(["The {} module has no flaws", "No flaws in module {}"], n).format(word(n))},
            "ok",
        )
    ],
    "progress told in figures": lambda n: [
        Call("notify", {"text": f"{nth(['Copied', 'So far I have copied'], n)} {10 * n} files"}, "ok")
    ],
}


@pytest.mark.parametrize(("refused_by", "round_of"), LOOPS.values(), ids=LOOPS)
def test_a_loop_is_refused(refused_by, round_of):
    assert 2 < (drive([call for n in range(40) for call in round_of(n)]).refusal or 0) <= refused_by


@pytest.mark.parametrize("round_of", GOOD_WORK.values(), ids=GOOD_WORK)
def test_good_work_is_left_alone(round_of):
    assert drive([call for n in range(45) for call in round_of(n)]).refused == []


def padded(answer="[]", error=False):
    return [search(query, answer, error) for query in PADDED]


def tails(lengths, lines=TRACE):
    return [shell(f"make | tail -{length}", "\n".join(lines[-length:])) for length in lengths]


def between(calls, other):
    return [each for n, call in enumerate(calls) for each in (call, other(n))]


JITTERS = [(2, 1), (0, 3), (3, 0), (1, 1), (3, 3), (0, 0), (2, 3), (1, 0), (3, 2), (0, 1), (2, 2), (1, 3)]
LAMPS = [" ".join(random.Random(n).sample(["warm", "dim", "red", "slow"], 4)) for n in range(9)]
FIRST_REFUSALS = {
    "a padded query": (5, padded()),
    "a bare query, padded in one place": (5, [search(f"parking {word(n) * (n > 0)}", "[]") for n in range(8)]),
    "a failure, with a new look between": (9, between(padded("Error: bad request", True), read)),
    "an answer, with a new look between": (None, between(padded(page("News")), read)[:10]),
    "an edit between": (None, between(padded(), lambda n: edit(word(n), word(-n)))),
    "a wait between": (None, between(padded(), lambda n: shell("sleep 5"))),
    "a passing failure": (None, padded("Error: 503 Service Unavailable", True)[:5]),
    "work that goes on": (None, padded('{"status": "running"}')),
    "a query sent again among its variations": (
        5,
        [search(f"report {more}", "[]") for more in ("", "Q3", "sales", "2024", "Q3")],
    ),
    "a bare query, then one name after another": (
        None,
        [search(f"invoices {word(n).title() * (n > 0)}", "[]") for n in range(8)],
    ),
    "changes that each have a new word": (
        None,
        [Call("set_label", {"text": " ".join(map(word, range(n + 3)))}, "ok") for n in range(9)],
    ),
    "different acts in the same few words": (
        None,
        [Call("place_order", {"item": each}, "Placed") for each in {*LAMPS}],
    ),
    "taps on one spot": (10, [tap(540 + x, 900 + y, n) for n, (x, y) in enumerate(JITTERS)]),
    "taps on the cells of a board": (None, [tap(x, y, n) for n, (x, y) in enumerate(JITTERS)]),
    "one scroll that says little": (10, [Call("scroll", {"dy": 300}, "One.\nTwo.\nThree.")] * 12),
    "a longer tail among shorter ones": (5, tails([20, 10, 15, 30, 12])),
    "a tail that shows a new line": (None, tails([20, 10, 15]) + tails([12, 11, 9], [*TRACE, "linked"])),
}


@pytest.mark.parametrize(("refusal", "calls"), FIRST_REFUSALS.values(), ids=FIRST_REFUSALS)
def test_what_makes_a_run_and_what_ends_one(refusal, calls):
    assert drive(calls).refusal == refusal


def test_the_fifth_variation_is_refused_and_the_sixth_is_a_probe():
    story = drive(tails(range(60, 30, -1)))
    assert (story.firsts, story.rule) == ((3, 5, 21), "near_repeat")
    assert story.refused == list(range(5, 22, 2))
    assert "exec ran 4 times with much the same arguments" in story.verdicts[5].message


def test_a_probe_that_brings_more_clears_the_count():
    assert drive(tails([20, 19, 18, 17, 16, 50, 15, 14])).refused == [5]


def test_a_line_that_has_come_round_is_no_news_with_a_new_text():
    lines = [0, 1, 2, 3, 4, 2, *range(5, 30)]
    assert drive([Call("click", {"index": 1}, page(f"Trending: {word(n)}")) for n in lines]).rule == "no_advance"


def test_plain_repeats_after_a_run_keep_their_own_limit():
    scroll = Call("scroll", {"dy": 300}, "One.\nTwo.\nThree.")
    assert drive([*padded()[:3], *[scroll] * 7]).refused == []


@pytest.mark.parametrize("round_of", [each for _, each in LOOPS.values()], ids=LOOPS)
def test_a_store_that_keeps_no_text_gives_the_same_verdicts(round_of):
    calls = [call for n in range(12) for call in round_of(n)]
    assert drive(calls, excerpts=False).refused == drive(calls).refused


@pytest.mark.parametrize(
    ("tool", "one", "other"),
    [
        ("search", {"q": "museum", "site": "a.test"}, {"q": "museums", "site": "a.test"}),
        ("list_orders", {"user": "u7", "limit": "5"}, {"user": "u7", "limit": "9"}),
        ("send_note", {"to": "ana", "text": "all done"}, {"to": "ana", "text": "任务完成"}),
        ("click", {"ref": "e12"}, {"ref": "e13"}),
        ("exec", {"command": "grep -n a b | head -5"}, {"command": "grep a b|head"}),
    ],
)
def test_the_quick_digest_parts_no_calls_with_one_aim(tool, one, other):
    one, other = (Profiles(Settings()).prepare(tool, args).call for args in (one, other))
    assert one.aim.target == other.aim.target
    assert one.kin == other.kin
