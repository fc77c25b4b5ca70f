"""No report shows a secret that the log would mask."""

import base64
import re
import tomllib
import zlib

import pytest

from tests.driving import Call, drive, shell
from tests.scan.recordings import CHANT, Said, scan, work, write_runs

SECRET = "hunter2horse9"
LOOPS = {
    "a command": [shell(f"API_KEY={SECRET} ./deploy.sh", "Rejected", True)] * 5,
    "a named argument": [Call("log_in", {"password": f"two {SECRET}"}, "Rejected", True)] * 5,
    "a nested one": [Call("fetch", {"url": "/a", "headers": {"Authorization": f"Bearer {SECRET}"}}, "Denied")] * 5,
    "past the clip": [shell(f"{'x ' * 40}curl https://ada:{SECRET}{'x' * 30}@example.com", "Denied", True)] * 5,
    "a result": [shell("./deploy.sh", f"Rejected: token={SECRET}\nat 12:00:0{n}", True) for n in range(6)],
    "other work": [shell("env", f"DB_PASSWORD={SECRET}"), *work(2), *[shell("make", "No rule", True)] * 4],
    "replies": [Said(f"I have set API_KEY={SECRET} for you.")] * 8,
    "a response": [Said(f"export API_KEY={SECRET} {CHANT[:57]}" * 200)],
}


@pytest.mark.parametrize("name", LOOPS)
def test_neither_the_terminal_nor_the_page_nor_the_json_has_it(name, tmp_path):
    runs, page = write_runs(tmp_path / "runs.jsonl", {"run": LOOPS[name]}), tmp_path / "report.html"
    shown = scan(runs, "--html", page).out + scan(runs, "--json").out + page.read_text()
    packed = re.findall(r'data-packed="([^"]+)"', shown)
    unpacked = "".join(zlib.decompress(base64.b64decode(each)).decode() for each in packed)
    assert "***" in unpacked
    assert SECRET[:6] not in shown + unpacked


@pytest.mark.parametrize("name", list(LOOPS)[:4])
def test_the_lines_offered_still_allow_the_loop(name, tmp_path):
    out = scan(write_runs(tmp_path / "runs.jsonl", {"run": LOOPS[name]})).out
    lines = out[out.index("[[match]]") :].partition("\n\n")[0]
    assert drive(LOOPS[name], **tomllib.loads(lines)).refused == []
