"""What holds for the adapters with or without their frameworks."""

import copy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from headway import Guard, Policy, Verdict
from headway.frameworks._options import Options
from headway.frameworks._stop import metadata, stop_in, turn_in
from tests.frameworks.drivers import FRAMEWORKS

PROJECT = Path(__file__).parents[2] / "pyproject.toml"


@pytest.mark.parametrize(("adapter", "packages"), FRAMEWORKS.values())
def test_without_its_framework_an_adapter_names_its_extra(adapter, packages):
    code = f"import sys; sys.modules[{packages.split()[0]!r}] = None; import headway.frameworks.{adapter}"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    extra = adapter.replace("_", "-")
    assert f"pip install 'headway[{extra}]'" in error.splitlines()[-1]
    assert extra in tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"]


def test_bad_options_are_named():
    with pytest.raises(TypeError, match=r"guard must be a headway\.Guard, not Policy"):
        Options(Policy(), "end")
    with pytest.raises(ValueError, match="on_stop must be 'end' or 'raise', not 'throw'"):
        Options(None, "throw")


def test_a_copied_agent_shares_the_guard():
    guard = Guard()
    assert copy.deepcopy(Options(guard, "end")).guard is guard


def test_metadata_of_version_1_stays_readable():
    """Frameworks keep it in checkpoints and sessions."""
    fields = {"action": "stop", "call_id": "c", "message": "m", "rule": "r", "count": 5, "reason": "why", "would": None}
    stored = {"headway": {"version": 1, "stop": fields, "turn": "t"}}
    assert (stop_in(stored), turn_in(stored)) == (Verdict(**fields), "t")
    assert stop_in(metadata(stop=Verdict(**fields))) == Verdict(**fields)
