"""What holds for the adapters with or without their frameworks."""

import ast
import copy
import importlib
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from headway import Guard, Policy, frameworks
from headway.frameworks._adapter import Options
from headway.frameworks._stop import mark_in, metadata
from tests.frameworks.capabilities import DOCS
from tests.frameworks.drivers import FRAMEWORKS, require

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


def test_marks_of_version_1_stay_readable():
    """Frameworks keep them in checkpoints and sessions. Commit 7ae9d0b wrote the file: never remake or edit it."""
    stop, turn, both = map(mark_in, json.loads(Path(__file__).with_name("marks_version_1.json").read_text("utf-8")))
    assert (stop.stop.action, stop.stop.rule, stop.stop.count, stop.turn) == ("stop", "generic_repeat", 5, None)
    assert "read_file" in stop.stop.reason and "did not run" in stop.stop.message
    assert (turn.stop, turn.turn, both.stop, both.turn) == (None, "turn-1", stop.stop, "turn-1")
    assert mark_in(metadata(stop=both.stop, turn=both.turn)) == both


def test_an_adapter_imports_only_what_its_framework_exports_or_the_docs_admit_it():
    for framework in FRAMEWORKS:
        require(framework)
    sources = Path(frameworks.__file__).parent.glob("*.py")
    nodes = (
        node for path in sources if path.stem != "litellm" for node in ast.walk(ast.parse(path.read_text("utf-8")))
    )
    imports = {(node.module, alias.name) for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}

    def exported(module, name):
        """A module with no `__all__` exports nothing, unless it is a package, whose names are there to be imported."""
        found = importlib.import_module(module)
        names = getattr(found, "__all__", dir(found) if hasattr(found, "__path__") else ())
        return name in names and "._" not in f".{module}.{name}"

    ours = {"headway", *sys.stdlib_module_names}
    hidden = {
        f"{module}.{name}"
        for module, name in imports
        if module.split(".")[0] not in ours and not exported(module, name)
    }
    admitted = DOCS.read_text("utf-8").partition("## What the adapters lean on")[2]
    assert " ".join(sorted(name for name in hidden if f"`{name}`" not in admitted)) == ""
