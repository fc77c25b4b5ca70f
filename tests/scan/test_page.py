"""The page of `--html`, in headless Chromium."""

import re
import tomllib
from pathlib import Path

import pytest

from tests import needs
from tests.driving import Call, drive, shell, token, word
from tests.scan.recordings import (
    CHANT,
    CYCLE,
    ESCAPES,
    MAKE,
    MARKUP,
    NEW_TURN,
    Said,
    rate_limited,
    refund,
    scan,
    work,
    write_runs,
    write_session,
)

playwright = needs.module("playwright.sync_api")
expect = playwright.expect
CHROMIUM = needs.program("chromium", "chromium-browser", "google-chrome")
PATIENCE_MS = 120_000
RUNS = {
    "clean": work(5),
    "make": [*work(2), *[MAKE] * 4],
    "invoices": [*work(10), *rate_limited(12), *work(2, "later")],
    "login": CYCLE * 5,
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=PATIENCE_MS)
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """Scan and open the page. It must fetch nothing and log no error."""
    monkeypatch.chdir(tmp_path)
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    page.set_default_timeout(PATIENCE_MS)
    address, trouble = (tmp_path / "report.html").as_uri(), []
    page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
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

    assert {name: calls_painted(name) for name in ("band", "advice", "refusal", "stop", "prevented")} == {
        **{"band": [10, 22], "advice": [11, 12], "refusal": [12, 14], "stop": [14, 15], "prevented": [22, 24]}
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
    run.get_by_role("button", name="Previous", exact=True).click()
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


def test_over_a_thousand_runs_are_drawn_a_screenful_at_a_time(report):
    page = report({f"run-{n:04}": [MAKE] * (9 if n == 765 else 3) for n in range(1100)})
    expect(page.get_by_role("status")).to_have_text("Showing 1 to 20 of 1,100 runs, which have 1,100 loops")
    expect(page.locator(".run h2").first).to_have_text("run-0765")
    page.get_by_label("Page", exact=True).select_option(label="Page 55 of 55")
    expect(page.locator(".run h2")).to_have_text([f"run-{n}" for n in range(1080, 1100)])
    expect(page.get_by_role("button", name="Next page")).to_be_disabled()
    page.get_by_label("Search").fill("run-1099")
    expect(page.locator(".run h2")).to_have_text(["run-1099"])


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
    steps = [Call(text, {text: text}, f"{text} request_id: {token(n)}") for n in range(12)]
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
    page.locator(".loop button").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_scan_without_loops_says_so(report):
    expect(report({"clean": work(5)}).locator("main")).to_have_text("No loops: the guard would have refused nothing.")


def test_the_filter_by_policy_finds_loops_as_the_terminal_does(report):
    runs = {"mixed": [*[MAKE] * 4, NEW_TURN, *rate_limited(6)], "make": RUNS["make"], "login": RUNS["login"]}
    both = ("--preset", "default", "--preset", "redcode")
    page = report(runs, *both)
    marks = run_named(page, "mixed").locator(".refusers")
    expect(marks).to_have_text(["Only default refuses", "Both refuse"])
    terminal = scan("runs.jsonl", *both).out
    assert "2 loops that only default refuses" in terminal and "2 loops that both refuse" in terminal
    for choice, mark in [("Only by default", "Only default refuses"), ("By both", "Both refuse")]:
        page.get_by_label("Refused by").select_option(label=choice)
        expect(page.locator(".refusers")).to_have_text([mark] * 2)
        expect(marks).to_have_count(1)
        expect(page.get_by_role("status")).to_have_text("Showing 2 of 2 runs, which have 2 loops")


def test_search_finds_every_row_that_is_shown(report):
    page = report(RUNS)
    for row in ("exec pytest tests/test_login.py", "read login.py", "grep session"):
        page.get_by_label("Search").fill("no such thing")
        expect(page.locator(".run")).to_have_count(0)
        page.get_by_label("Search").fill(row)
        expect(page.locator(".run h2")).to_have_text(["login"])


def test_the_rule_filter_knows_every_rule_of_a_loop(report):
    dodged = [call for n in range(12) for call in (MAKE, shell(f"echo {n}", str(n)))]
    page = report({"dodged": [MAKE, *dodged, *[[MAKE] * 7]], "login": RUNS["login"]})
    rules = run_named(page, "dodged").locator(".loop code").first.inner_text().split(", ")
    assert len(rules) > 1
    page.get_by_label("Rule").select_option(rules[-1])
    expect(page.locator(".run h2")).to_have_text(["dodged"])


def test_reload_and_back_keep_the_search_filters_order_and_open_call(report):
    page = report(RUNS, "--preset", "default", "--preset", "redcode")
    page.get_by_label("Search").press_sequentially("exec")
    for label, value in [("Rule", "generic_repeat"), ("Refused by", "By both"), ("Order", "As read")]:
        page.get_by_label(label).select_option(label=value)
    expect(page.locator("#runs")).to_have_attribute("aria-busy", "false")  # An earlier view has the same run.
    expect(page.locator(".run h2")).to_have_text(["make"])
    page.get_by_role("button", name="Calls 3 to 6").click()
    page.get_by_role("button", name="Next", exact=True).click()
    page.reload()
    expect(page.locator("h3:visible")).to_have_text("Call 6 of 6: exec")
    fields = [page.get_by_label(label).input_value() for label in ("Search", "Rule", "Refused by", "Order")]
    assert fields == ["exec", "generic_repeat", "0,1", "read"]
    page.go_back()
    expect(page.locator(".call")).to_be_hidden()
    page.go_forward()
    expect(page.locator("h3:visible")).to_have_text("Call 6 of 6: exec")
    for _ in range(4):
        page.go_back()
    expect(page.locator(".run h2")).to_have_text(["login", "make"])
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")
    expect(page.locator(".run")).to_have_count(3)


def test_a_link_opens_a_call_far_down_the_list_even_if_its_id_is_not_unique(report):
    other = write_runs(Path("other.jsonl"), {"run & #44": rate_limited(3)})
    page = report({f"run & #{n}": [MAKE] * 4 for n in range(45)}, other)
    turn_pages(page, 2)
    page.locator(".run").last.get_by_role("button", name="Calls 1 to 3").click()
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("h3:visible")).to_have_text("Call 3 of 3: fetch")
    expect(page.locator("h3:visible")).to_be_in_viewport()
    expect(page.locator(".run h2")).to_have_text([f"run & #{n}" for n in (40, 41, 42, 43, 44, 44)])


def turn_pages(page, times):
    for number in range(1, times + 1):
        page.get_by_role("button", name="Next page").click()
        expect(page.get_by_role("status")).to_contain_text(f"Showing {20 * number + 1} to")


def test_reload_and_back_keep_the_page_and_the_place_on_it(report):
    page = report({f"run-{n:02}": [MAKE] * 4 for n in range(70)})
    third = [f"run-{n}" for n in range(40, 60)]
    turn_pages(page, 2)
    run = run_named(page, "run-52")
    run.scroll_into_view_if_needed()
    page.wait_for_function("() => history.state.scrollY === scrollY")
    page.reload()
    expect(page.locator(".run h2")).to_have_text(third)
    expect(run).to_be_in_viewport(ratio=0.9)
    for opener in (run.get_by_role("button", name="Calls 1 to 4"), run.get_by_role("link")):
        opener.click()
        expect(page).to_have_url(re.compile("run=run-52"))
        page.go_back()
        expect(page.locator(".call:visible")).to_have_count(0)
        expect(page.locator(".run h2")).to_have_text(third)
        expect(run).to_be_in_viewport(ratio=0.9)
    page.go_back()
    expect(page.locator(".run h2").first).to_have_text("run-20")
    page.get_by_label("Search").fill("run")
    expect(page.locator(".run h2").first).to_have_text("run-00")


def test_a_run_opened_by_its_link_keeps_its_place_in_the_order(report):
    page = report({f"run-{n:02}": [MAKE] * (3 + n % 2) for n in range(50)})
    page.get_by_label("Order").select_option(label="As read")
    turn_pages(page, 1)
    link = run_named(page, "run-33").get_by_role("link").evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(".run h2")).to_have_text([f"run-{n}" for n in range(20, 40)])
    expect(run_named(page, "run-33")).to_be_in_viewport()


def test_duplicate_acts_are_shown_apart_from_loops(report):
    page = report({**RUNS, "once more": [refund(1), *[MAKE] * 3, refund(2)], "twice more": [*map(refund, range(3))]})
    expect(page.locator("#totals div", has_text="Duplicate acts").locator("dd")).to_have_text("3")
    run = run_named(page, "once more")
    expect(run.locator(".cost")).to_have_text("1 duplicate act; 1 call wasted")
    expect(run.locator(".loop")).to_contain_text(["Duplicate actCalls 1 to 5", "Calls 2 to 4"])
    page.get_by_role("link", name="Show the duplicate acts").click()
    expect(page.locator(".run h2")).to_have_text(["twice more", "once more"])
    expect(run.locator(".loop")).to_contain_text(["1 duplicate, of which 1 went through"])
    run.get_by_role("button", name="Calls 1 to 5").click()
    expect(run.locator(".told")).to_contain_text("RF-1001")
    expect(run.locator(".of-args")).to_contain_text("reason")


def test_runs_that_tie_have_a_stated_order(report):
    cheap = {name: [MAKE] * 4 for name in "zam"}
    page = report(cheap | {"longer": [MAKE] * 5}, write_session(Path("costly.jsonl"), [MAKE] * 4))
    for order, names, said in [
        ("tokens", ["costly", "longer", *"zam"], "by calls wasted, and then as they were read"),
        ("wasted", ["longer", "costly", *"zam"], "by tokens wasted, and then as they were read"),
    ]:
        page.get_by_label("Order").select_option(order)
        expect(page.locator(".run h2")).to_have_text(names)
        expect(page.locator("#ties")).to_contain_text(said)


def test_search_finds_words_anywhere_in_any_call_and_shows_where(report):
    def long(word):
        return shell(f"python -c '{'x = 1; ' * 400}{word}{'; y = 2' * 400}'", "SyntaxError", True)

    page = report({**RUNS, "deep": [long("Zanzibar"), *work(1), *[long("quokka")] * 3]})
    for sought, found in [("quokka", "Found in 3 calls"), ("zanzibar", "Found in 1 call")]:
        page.get_by_label("Search").fill(sought)
        expect(page.locator(".found")).to_contain_text(found)
        expect(page.locator(".run h2")).to_have_text(["deep"])
    page.get_by_role("button", name="Call 1", exact=True).click()
    expect(page.locator(".args")).to_contain_text("Zanzibar")


def test_a_long_call_is_stored_once_however_often_it_is_made(tmp_path):
    script = shell(" ".join(map(token, range(2000))), "SyntaxError", True)  # Longer than the window of zlib.
    sizes = []
    for times in (3, 30):
        scan(write_runs(tmp_path / "runs.jsonl", {"run": [script] * times}), "--html", tmp_path / "report.html")
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] < sizes[0] + 3000


def test_an_offer_frees_its_finding_and_names_each_other_that_it_frees(report):
    def pushes(*names):
        return [shell(f"git push origin {name}", "fatal: Authentication failed for origin", True) for name in names]

    runs = {"many": pushes(*map(word, range(14))), "shares one": pushes(word(13)) * 3, "its own": pushes("main") * 3}
    page = report(runs | {"make": RUNS["make"]})
    for name, said in [
        ("make", "No other finding of this scan"),
        ("many", "frees calls of 1 other finding, in shares one."),
    ]:
        run_named(page, name).get_by_text("Not a loop?").click()
        expect(run_named(page, name).locator("details")).to_contain_text(said)
    Path("headway.toml").write_text(run_named(page, "many").locator(".allow").inner_text())
    rows = scan("--json", "--policy", "headway.toml", "runs.jsonl").rows
    assert [row["id"] for row in rows if row["loops"]] == ["its own", "make"]


@pytest.mark.parametrize("presets", [("default", "redcode"), ("redcode", "default")])
def test_loops_that_overlap_but_begin_at_different_calls_are_refused_by_both(report, presets):
    noisy = rate_limited(3)
    page = report({"run": [*noisy, *[noisy[-1]] * 6]}, "--preset", presets[0], "--preset", presets[1])
    expect(page.locator(".refusers")).to_have_text(["Both refuse"])
    for bounds in ("alls 1 to 9", "alls 3 to 9"):
        expect(page.locator(".loop")).to_contain_text(bounds)
    page.get_by_label("Refused by").select_option(label="Only by default")
    expect(page.get_by_role("status")).to_have_text("No run matches.")


def test_a_loop_in_text_shows_its_unit_once_how_often_it_came_and_where_the_cut_falls(report):
    page = report({"chant": [Said(f"Let me see. {CHANT}")]})
    offset = scan("--json", "runs.jsonl").rows[0]["text_stop"]["offset"]
    assert page.locator(".unit").text_content() == CHANT[:57]
    expect(page.locator(".loop")).to_contain_text("This came 200 times")
    expect(page.locator(".loop")).to_contain_text(f"cut after {offset:,} of 11,412 characters")
    expect(page.locator(".loop")).to_contain_text(f"when that had come {(offset - 12) // 57} times")
    bar, kept = (page.locator(part).bounding_box()["width"] for part in (".cut", ".cut div"))
    assert kept / bar == pytest.approx(offset / 11_412, abs=0.02)


def test_a_link_that_fits_nothing_shows_the_whole_list(report):
    page = report(RUNS)
    page.goto(page.url + "#rule=gone&order=%3Cb%3E&run=make&call=900")
    page.reload()
    expect(page.locator(".run h2")).to_have_text(["invoices", "login", "make"])
    expect(page.locator(".call:visible")).to_have_count(0)


def test_what_differed_shows_the_arguments_and_keeps_a_windows_path_whole(report):
    path = "C:\\new_project\\notes.txt"
    steps = [
        Call("bash", {"command": "make", "description": f"try {name}"}, f"cannot open {path} request_id: {token(n)}")
        for n, name in enumerate(["once", "twice", "thrice"])
    ]
    page = report({"run": steps})
    page.get_by_role("button", name="Calls 1 to 3").click()
    expect(page.locator(".of-args div")).to_have_text(["- description: try twice", "+ description: try thrice"])
    expect(page.locator(".of-result div")).to_contain_text([f"- cannot open {path} ", f"+ cannot open {path} "])


def test_spaces_persian_and_joined_emoji_are_shown_as_they_are(report):
    text = "10\u00a0km می\u200cخواهم 👩\u200d👩\u200d👧"  # noqa: RUF001
    page = report({text: [Call("say", {"text": text}, text)] * 3})
    page.get_by_role("button", name="Calls 1 to 3").click()
    for part in ("h2", ".args", ".result"):
        assert text in page.locator(part).text_content(), part


@pytest.mark.parametrize("width", [360, 900, 1200])
def test_rows_with_a_long_common_start_can_be_told_apart(report, width):
    folder = "/srv/" + "deeply/nested/" * 40
    cycle = [
        Call("read", {"path": f"{folder}{part}/{folder}{name}.py"}, f"the text of {name} in {part}")
        for part in ("api", "web")
        for name in ("login", "logout")
    ]
    page = report({"run": cycle * 4})
    page.set_viewport_size({"width": width, "height": 700})
    expect(page.locator(".labels div")).to_have_count(5)
    in_sight = page.locator(".labels div[title]").evaluate_all(
        "rows => rows.map(r => r.textContent.slice(0, r.textContent.length * r.clientWidth / r.scrollWidth - 2))"
    )
    assert len(set(in_sight)) == 4


def test_next_keeps_the_focus_and_escape_closes(report):
    run = run_named(report(RUNS), "invoices")
    keyboard = run.page.keyboard
    run.get_by_role("button", name="Calls 11 to 22").press("Enter")
    keyboard.press("Tab")
    keyboard.press("Tab")
    for number in (14, 15):
        keyboard.press("Enter")
        expect(run.locator("h3")).to_contain_text(f"Call {number} of 24")
        expect(run.get_by_role("button", name="Next", exact=True)).to_be_focused()
    keyboard.press("Escape")
    expect(run.locator(".call")).to_be_hidden()
    expect(run.locator(".plot")).to_be_focused()


def test_in_a_narrow_window_the_panel_opens_in_sight(report):
    page = report({"many": [step for _ in range(12) for step in (*[MAKE] * 4, NEW_TURN)], **RUNS})
    page.set_viewport_size({"width": 360, "height": 640})
    run = run_named(page, "many")
    run.get_by_text("9 more loops").click()
    run.get_by_role("button", name="Calls 45 to 48").click()
    expect(run.locator("h3")).to_be_in_viewport(ratio=1)
    run = run_named(page, "login")
    run.locator(".plot").evaluate("plot => plot.scrollIntoView(false)")
    run.locator(".plot").press("n")
    expect(run.locator(".args")).to_be_in_viewport(ratio=1)


def test_a_run_whose_calls_have_no_results_does_not_look_clean(report):
    page = report({"bare": [call._replace(result=None) for call in work(6)]})
    expect(page.get_by_role("alert")).to_contain_text("runs.jsonl, run bare: 5 of 6 calls")
    expect(page.locator("main")).not_to_contain_text("No loops")


def test_two_offers_are_copied_into_one_file_and_switch_off_no_other_finding(report):
    runs = {**RUNS, "status": [shell("git status", "fatal: not a git repository", error=True)] * 3}
    page = report(runs)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    pasted = "excerpts = false"
    for name in ("make", "login"):
        run = run_named(page, name)
        run.get_by_text("Not a loop?").click()
        run.get_by_role("button", name="Copy").click()
        expect(run.locator(".where")).to_contain_text("headway.toml, then run headway trust. Copied.")
        pasted += page.evaluate("navigator.clipboard.readText()")
    Path("headway.toml").write_text(pasted)
    rows = scan("--json", "--policy", "headway.toml", "runs.jsonl").rows
    assert [row["id"] for row in rows if row["loops"]] == ["invoices", "status"]


def test_loops_in_text_are_shown_with_what_they_wasted(report):
    chant = (MARKUP + " ") * 3 + CHANT[:57]
    page = report({"chant": [Said(chant * 100)], "idle": [*[MAKE] * 3, *[Said("Waiting.", tokens=500)] * 8]})
    expect(run_named(page, "chant").locator(".unit")).to_contain_text(MARKUP)
    expect(run_named(page, "chant").locator(".loop")).to_contain_text(re.compile(r"about [\d,]+ tokens, wasted; cut"))
    expect(run_named(page, "idle").locator(".loop")).to_contain_text(["3 responses and 1,500 tokens wasted", "Calls 1"])
    page.get_by_label("Rule").select_option("reply_repeat")
    expect(page.locator(".loop b")).to_have_text(["Responses 4 to 11"])
