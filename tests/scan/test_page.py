"""The page of `--html`, in headless Chromium."""

import tomllib
from pathlib import Path

import pytest

from tests import needs
from tests.driving import Call, drive, token
from tests.scan.recordings import (
    CYCLE,
    ESCAPES,
    MAKE,
    MARKUP,
    NEW_TURN,
    rate_limited,
    scan,
    work,
    write_runs,
    write_session,
)

playwright = needs.module("playwright.sync_api")
expect = playwright.expect
CHROMIUM = needs.program("chromium", "chromium-browser", "google-chrome")
RUNS = {
    "clean": work(5),
    "make": [*work(2), *[MAKE] * 4],
    "invoices": [*work(10), *rate_limited(12), *work(2, "later")],
    "login": CYCLE * 5,
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=20_000)
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """Scan and open the page. It must fetch nothing and log no error."""
    monkeypatch.chdir(tmp_path)
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    address, trouble = (tmp_path / "report.html").as_uri(), []
    page.on("request", lambda request: request.url == address or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def opened(runs, *args):
        scan(write_runs(Path("runs.jsonl"), runs), "--html", "report.html", *args)
        page.goto(address)
        return page

    yield opened
    page.close()
    assert trouble == []


def run_named(page, name):
    return page.locator(".run", has=page.get_by_role("heading", name=name, exact=True))


def click_call(run, number, total):
    """Where a reader would: on the rail, which spans the calls."""
    run.scroll_into_view_if_needed()
    rail = run.locator(".rail").bounding_box()
    run.page.mouse.click(rail["x"] + rail["width"] * (number - 0.5) / total, rail["y"] + 2)


def test_the_summary_and_the_runs_that_looped_worst_first(report):
    page = report(RUNS)
    expect(page.locator("#scanned")).to_contain_text("4 runs with 50 calls in 1 file")
    expect(page.locator(".run h2")).to_have_text(["invoices", "login", "make"])
    assert page.locator("#totals div").all_inner_texts()[0] == "Runs that looped\n3"
    expect(run_named(page, "invoices").locator(".cost")).to_have_text("10 calls wasted")


def test_each_repeated_call_has_a_row_and_each_intervention_a_mark(report):
    page = report(RUNS)
    expect(run_named(page, "login").locator(".labels div")).to_have_text(
        ["exec pytest tests/test_login.py", "read login.py", "grep session", "guard"]
    )
    run = run_named(page, "invoices")
    expect(run.locator("path.stop")).to_be_visible()
    rail = run.locator(".rail").bounding_box()

    def calls_painted(name):
        box = run.locator(f"path.{name}").bounding_box()
        return [round((x - rail["x"]) / rail["width"] * 24) for x in (box["x"], box["x"] + box["width"])]

    assert {name: calls_painted(name) for name in ("band", "advice", "refusal", "stop", "cut")} == {
        **{"band": [10, 22], "advice": [11, 12], "refusal": [12, 14], "stop": [14, 15], "cut": [22, 24]}
    }


def test_a_click_shows_the_call_what_differed_and_what_the_live_guard_says(report):
    run = run_named(report(RUNS), "invoices")
    click_call(run, 13, 24)
    expect(run.locator("h3")).to_have_text("Call 13 of 24: fetch")
    assert run.locator(".args").text_content() == "url: /invoices"
    assert run.locator(".result").text_content() == rate_limited(3)[2].result
    assert (run.locator("del").text_content(), run.locator("ins").text_content()) == (token(1), token(2))
    assert run.locator(".told").text_content() == drive(RUNS["invoices"]).verdicts[13].message
    click_call(run, 1, 24)
    expect(run.locator(".call")).to_contain_text("Runs as recorded")
    expect(run.locator(".told")).to_have_count(0)


def test_the_keyboard_and_the_buttons_move_through_the_calls(report):
    run = run_named(report(RUNS), "make")
    for key, number in [("n", 4), ("n", 5), ("ArrowRight", 6), ("ArrowRight", 6), ("p", 5), ("Home", 1)]:
        run.locator(".plot").press(key)
        expect(run.locator("h3")).to_contain_text(f"Call {number} of 6")
    run.get_by_role("button", name="Calls 3 to 6").click()
    expect(run.locator(".call")).to_contain_text("The result is identical.")
    run.get_by_role("button", name="Previous").click()
    expect(run.locator("h3")).to_contain_text("Call 4 of 6")
    run.get_by_role("button", name="Close").click()
    expect(run.locator(".call")).to_be_hidden()


def test_the_policy_lines_on_the_page_allow_the_loop(report):
    run = run_named(report(RUNS), "login")
    run.get_by_text("Not a loop?").click()
    assert drive(RUNS["login"], **tomllib.loads(run.locator(".allow").inner_text())).refused == []


def test_search_filter_and_order(report):
    page = report(RUNS, write_session(Path("session.jsonl"), [MAKE] * 3))
    names = page.locator(".run h2")
    page.get_by_label("Order").select_option("tokens")
    expect(page.locator(".cost").first).to_have_text("1 call and 1,000 tokens wasted")
    page.get_by_label("Search").fill("DEPLOY runs.jsonl")
    expect(names).to_have_text(["make"])
    page.get_by_label("Rule").select_option("ping_pong")
    expect(page.get_by_role("status")).to_have_text("No run matches.")
    page.get_by_label("Search").fill("")
    expect(names).to_have_text(["login"])


def test_two_presets_side_by_side(report):
    page = report(RUNS, "--preset", "default", "--preset", "redcode")
    expect(page.locator("#totals tr").nth(1).locator("td")).to_have_text(["3", "1"])
    page.get_by_label("Refused by").select_option(label="Only by default")
    expect(page.locator(".run h2")).to_have_text(["invoices", "login"])
    run = run_named(page, "invoices")
    click_call(run, 13, 24)
    expect(run.locator(".call .fate")).to_have_text(["Refused (generic_repeat)", "Runs as recorded"])


def test_thousands_of_runs_are_drawn_a_screenful_at_a_time(report):
    page = report({f"run-{n:04}": [MAKE] * (9 if n == 2345 else 3) for n in range(3000)})
    expect(page.get_by_role("status")).to_have_text("Showing 20 of 3,000 runs")
    expect(page.locator(".run h2").first).to_have_text("run-2345")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".run")).to_have_count(40)
    page.get_by_label("Search").fill("run-2999")
    expect(page.locator(".run h2")).to_have_text(["run-2999"])


def test_a_long_run_zooms_in_so_that_one_call_can_be_hit(report):
    run = run_named(report({"long": [*work(1500), NEW_TURN, *[MAKE] * 6, NEW_TURN, *work(1500, "later")]}), "long")
    run.get_by_role("button", name="Calls 1,501 to 1,506").click()
    expect(run.locator("h3")).to_contain_text("Call 1,503 of 3,006")
    stop = run.locator("path.stop").bounding_box()
    run.page.mouse.click(stop["x"] + stop["width"] / 2, stop["y"] + 2)
    expect(run.locator("h3")).to_contain_text("Call 1,505 of 3,006")


def test_markup_and_escapes_stay_text(report):
    text = MARKUP + ESCAPES
    shown = MARKUP + r"\x1b[2J\x1b]0;title\x07\x9b31m\r\x08\x00\u202e\u2028"
    steps = [Call(text, {text: text}, f"{text} request_id: {token(n)}") for n in range(4)]
    Path("<b>'.toml").write_text("")
    Path("other.toml").write_text("")
    page = report({text: steps}, "<img src=x>.json", "--policy", "<b>'.toml", "--policy", "other.toml")
    page.locator(".loop button").first.click()
    for part in ("h2", "h3", ".args", ".result", ".told", ".difference", ".loop p"):
        assert shown in page.locator(part).first.text_content(), part
    expect(page.locator("#problems")).to_contain_text("<img src=x>.json")
    expect(page.locator("#scanned")).to_contain_text("<b>'.toml")
    assert page.locator("body").text_content().replace("\n", "").isprintable()
    assert (page.locator("img").count(), page.evaluate("window.ran")) == (0, None)


def test_a_narrow_window_needs_no_sideways_scrolling(report):
    page = report({"x" * 200: [MAKE._replace(result="y" * 2000)] * 5})
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".loop button").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_scan_without_loops_says_so(report):
    expect(report({"clean": work(5)}).locator("main")).to_have_text("No loops: the guard would have refused nothing.")
