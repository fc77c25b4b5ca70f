"""Imports point inward, and an adapter uses only what any user can."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import headway
from headway import Conversation, Guard, Policy, Response

SOURCE = Path(headway.__file__).parent
LAYERS = [
    {"_core", "_version", "_faults", "_folders"},
    {"_wire", "_stores", "_policy", "listeners"},
    {"_transcripts", "_playback", "_listening"},
    {"_guard", "_updates", "_response", "_rescue", "_wrapper", "_stateless"},
    {"_control"},
    {"_hosts"},
    {"_proxy"},
    {"frameworks", "_scan"},
    {"_cli"},
    {"__init__", "__main__"},
]
"""From the inside out. A part imports only from its own layer and those before it."""
ADAPTERS = {"frameworks", "_hosts", "_proxy", "listeners"}
CORE_FOR_ADAPTERS = {"verdict", "canonical", "messages", "policy", "secrets"}
"""Values and words. The rest of the core is state and judgement."""
IO_AND_CLOCKS = {"os", "io", "sys", "time", "datetime", "random", "pathlib", "socket", "sqlite3", "logging", "asyncio"}


def modules_in(parts):
    return [path for path in sorted(SOURCE.rglob("*.py")) if part_of(path) in parts]


def part_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def nodes_of(path):
    return ast.walk(ast.parse(path.read_text("utf-8")))


def imports_of(path):
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_part_has_a_layer():
    assert {part_of(path) for path in SOURCE.rglob("*.py")} == set().union(*LAYERS)


@pytest.mark.parametrize("depth", range(len(LAYERS)))
def test_imports_point_inward(depth):
    outer = set().union(*LAYERS[depth + 1 :])
    if depth < 3:
        outer |= set(headway.__all__) - {"__version__"}
    found = [(path.name, name) for path in modules_in(LAYERS[depth]) for name in imports_of(path)]
    assert found
    assert [(file, name) for file, name in found if name[0] == "headway" and name[1:] and name[1] in outer] == []


def test_the_core_imports_nothing_else_of_ours_and_has_no_io_or_clock():
    found = [(path.name, name) for path in modules_in({"_core"}) for name in imports_of(path)]
    assert [each for each in found if each[1][0] == "headway" and each[1][1] != "_core"] == []
    assert [each for each in found if each[1][0] in IO_AND_CLOCKS and each[1][-1] != "commonprefix"] == []


def test_no_adapter_imports_the_cores_state():
    found = [(path.name, name) for path in modules_in(ADAPTERS) for name in imports_of(path) if name[0] == "headway"]
    assert [each for each in found if each[1][1:2] == ["_core"] and each[1][2] not in CORE_FOR_ADAPTERS] == []


def test_no_adapter_touches_a_private_attribute_of_the_guard():
    guard = Guard()
    instances = [guard, guard.conversation("c"), guard.conversation("c").response(), Policy()]
    names = {name for each in [*instances, *Guard.__mro__, *Conversation.__mro__, Response] for name in vars(each)}
    private = {name for name in names if name.startswith("_") and not name.startswith("__")}
    assert {"_store", "_key", "_settings", "_apply"} <= private
    touched = [
        (path.name, ast.unparse(node))
        for path in modules_in(ADAPTERS)
        for node in nodes_of(path)
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert touched == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    needs = {
        name: {".".join(each[:end]) for each in imports_of(path) for end in (len(each), -1)} & modules.keys() - {name}
        for name, path in modules.items()
    }
    assert "headway._updates" in needs["headway._guard"]
    TopologicalSorter(needs).prepare()
