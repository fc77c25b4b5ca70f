"""What the docs state, checked against the product."""

import json
import re
import tomllib
from pathlib import Path

import pytest

import headway
from headway import Policy
from headway._core.policy import PRESETS
from headway._scan.reading import format_names
from tests.driving import Call, drive, read, shell, token, word

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RUNS = {
    "One call, the same outcome": lambda n: read("a"),
    "The same, but for clocks and request ids": lambda n: shell("./a", f"403 Forbidden, request id {token(n)}"),
    "Outcomes that differ with no advance, as from `date +%S`": lambda n: shell("date +%S", f"{n % 60:02}"),
    "One call, a real advance each time": lambda n: Call("dequeue", {}, word(n)),
    "A poll that advances": lambda n: Call("process", {"action": "poll"}, word(n)),
    "A poll that is stuck": lambda n: Call("process", {"action": "poll"}, "(no new output)"),
    "One message sent again, with a new id in each receipt": lambda n: Call(
        "message", {"action": "send", "text": "Hi"}, json.dumps({"ok": True, "messageId": token(n)})
    ),
    "Two calls in turn, outcomes unchanged": lambda n: read("ab"[n % 2]),
    "An unknown tool, with any arguments": lambda n: Call("fly", {"to": word(n)}, "Tool fly not found", True),
}


def text_of(page):
    return (ROOT / "docs" / page).read_text("utf-8")


def rows(page):
    cells = (line.strip("| ").split(" | ") for line in text_of(page).splitlines() if line.startswith("| "))
    return {first: rest for first, *rest in cells}


def ladder(numbers):
    return " / ".join(str(number or "-") for number in numbers) if any(numbers) else "left alone"


@pytest.mark.parametrize("run", RUNS)
def test_the_table_of_presets(run):
    calls = [RUNS[run](n) for n in range(110)]
    found = [ladder(drive(calls, preset).firsts) for preset in ("default", "redcode", "openclaw")]
    assert rows("policy.md")[run] == found


@pytest.mark.parametrize("rule", PRESETS["default"], ids=lambda rule: rule.name)
def test_the_table_of_rules(rule):
    assert rows("how-it-decides.md")[f"`{rule.name}`"][-1] == ladder((rule.advise_at, rule.refuse_at, rule.stop_at))


def test_the_example_policy_loads_and_works():
    policy = Policy(version=1, **tomllib.loads(re.search(r"```toml\n(.*?)```", text_of("policy.md"), re.DOTALL)[1]))
    story = drive([read("a")] * 9, chat=headway.Guard(policy).conversation("c"))
    assert story.refusal == 4
    assert story.verdicts[4].message.endswith("Ask the on-call engineer.")


def test_every_format_and_public_name_is_documented():
    assert {f"`{name}`" for name in format_names()} <= rows("formats.md").keys()
    assert [name for name in headway.__all__ if name not in text_of("api.md") + text_of("policy.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text("utf-8"))
    ):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], f"{file}#{anchor}"
