"""Draw docs/report.png from invented runs: python docs/report_picture.py

It needs the `test` extra, and Chromium on the PATH.
"""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

Exchange = tuple[str, dict[str, str], str]


def transcript(name: str, exchanges: list[Exchange]) -> str:
    messages: list[dict[str, object]] = [{"role": "user", "content": name}]
    for step, (tool, args, result) in enumerate(exchanges):
        use = {"type": "tool_use", "id": str(step), "name": tool, "input": args}
        usage = {"input_tokens": 9000 + 431 * step, "output_tokens": 80}
        messages.append({"role": "assistant", "content": [use], "usage": usage})
        messages.append(
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": str(step), "content": result}]}
        )
    return json.dumps({"id": name, "messages": messages}) + "\n"


def work(start: int, count: int) -> list[Exchange]:
    return [("edit", {"path": f"src/part_{n}.py"}, "ok") for n in range(start, start + count)]


def invented_runs() -> dict[str, list[Exchange]]:
    ids = random.Random(1)
    limited = [
        (
            "fetch",
            {"url": "https://api.example.com/invoices?page=2"},
            f"403 Forbidden\nrequest_id: req_{ids.getrandbits(48):012x}\nDaily quota exceeded.",
        )
        for _ in range(31)
    ]
    cycle: list[Exchange] = [
        ("bash", {"command": "pytest tests/test_login.py"}, "FAILED test_login - KeyError: 'session'"),
        ("read", {"path": "app/login.py"}, "def login(request):\n    return request['session']"),
        ("grep", {"pattern": "session"}, "app/login.py:2: return request['session']"),
    ]
    refunds = [("issue_refund", {"order": "A-1207", "amount": "40"}, f"Refund RF-100{n} issued.") for n in (1, 2)]
    return {
        "refund-an-order": [refunds[0], *work(0, 3), refunds[1]],
        "export-invoices": work(0, 11) + limited,
        "fix-login-test": work(0, 17) + cycle * 9,
        **{f"chore-{n}": work(0, 20 + n) for n in range(38)},
    }


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        Path(folder, "runs.jsonl").write_text("".join(transcript(*run) for run in invented_runs().items()))
        scan = [sys.executable, "-m", "headway", "scan", "runs.jsonl", "--html", "report.html"]
        subprocess.run(scan, cwd=folder, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1100, "height": 600})
        page.goto(Path(folder, "report.html").as_uri())
        page.locator(".loop button").first.click()
        page.locator(".loop summary").first.click()
        page.evaluate("document.activeElement.blur()")
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True)


if __name__ == "__main__":
    main()
