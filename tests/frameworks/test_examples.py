import runpy
import sys
from pathlib import Path

import pytest

from tests.frameworks import drivers
from tests.frameworks.loops import READ, loop
from tests.scripted import Call

EXAMPLES = Path(__file__).parents[2] / "examples" / "frameworks"


@pytest.mark.parametrize("framework", drivers.FRAMEWORKS)
def test_the_example_stops_a_loop(model, monkeypatch, capsys, framework):
    drivers.require(framework)
    script = loop(model, Call("Read", {"file_path": "a.txt"}) if framework == "Claude Agent SDK" else READ)
    monkeypatch.setattr(sys, "argv", ["example", script.prompt])
    runpy.run_path(str(EXAMPLES / f"with_{drivers.FRAMEWORKS[framework][0]}.py"))
    *_, message, rule = capsys.readouterr().out.splitlines()
    assert message.startswith("[headway] The turn was ended")
    assert rule == "rule: generic_repeat" and len(script.requests) <= 5
