"""Writes the `[[match]]` tables that let calls repeat, for `headway allow --always` and for what `scan` offers."""

import glob
import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any, Final

from headway._core.call import command_in, parsed
from headway._core.canonical import text_bytes
from headway._core.policy import Settings
from headway._core.profile import Profiles
from headway._core.secrets import MASK, masked

Table = dict[str, Any]

_HEAD_CHARS: Final = 140
_TAIL_CHARS: Final = 60


def fitting(calls: Sequence[tuple[str, object]], *, short: bool = False, by_args: bool = False) -> Table:
    """The narrowest `tool`, and `command` or `args`, that fit these calls to one tool. A secret becomes `*`.

    With `short`, so does the middle of a long text.
    """
    table = {"tool": _glob([calls[0][0]], short)}
    given = [args if isinstance(args := parsed(raw), dict) else {} for _, raw in calls]
    commands = [command for args in given if (command := command_in(args))]
    if len(commands) == len(calls) and not by_args:
        return table | ({"command": pattern} if (pattern := _glob(commands, short)) != "*" else {})
    shared = (name for name in given[0] if _may_be_written(name) and all(name in args for args in given))
    patterns = {name: _glob([_text(args[name]) for args in given], short) for name in shared}
    telling = {name: pattern for name, pattern in patterns.items() if pattern != "*"}
    return table | ({"args": telling} if telling else {})


def unlimited(table: Table, settings: Settings, tool: str, args: object) -> Table:
    """Only one table applies to a call, so this one repeats what the user has declared of it."""
    own = Profiles(settings).table_for(tool, args)
    declared = {"kind": own.kind, "ignore_args": list(own.ignore_args), "noise": list(own.noise)}
    return table | {key: value for key, value in declared.items() if value} | {"unlimited": True}


def as_toml(tables: Iterable[Table]) -> str:
    return "\n".join(filter(None, added("", tables).split("\n")))


def added(text: str, tables: Iterable[Table], *, first: bool = False) -> str:
    """A policy file's text with these tables after its own, or before them. All else stays as it was."""
    import tomlkit  # Slow to import.

    document = tomlkit.parse(re.sub("\r\n?", "\n", text))
    matches = document.setdefault("match", tomlkit.aot())
    for at, keys in enumerate(tables, 0 if first else len(matches)):
        table = tomlkit.inline_table() if isinstance(matches, tomlkit.items.Array) else tomlkit.table()
        table.update(keys | ({"args": tomlkit.inline_table()} if "args" in keys else {}))
        table.get("args", {}).update(keys.get("args", {}))
        matches.insert(at, table)
    changed = document.as_string()
    return changed.replace("\n", "\r\n") if "\r\n" in text else changed


def shared_ends(texts: list[str]) -> tuple[str, str]:
    head = commonprefix(texts)  # noqa: RUF071
    return head, commonprefix([text[len(head) :][::-1] for text in texts])[::-1]  # noqa: RUF071


def _may_be_written(name: str) -> bool:
    """Not an argument whose name says that it holds a secret."""
    return name.isprintable() and MASK not in name and masked(f"{name}=value") == f"{name}=value"


def _text(value: object) -> str:
    return text_bytes(value).decode("utf-8", "replace")


def _glob(texts: list[str], short: bool) -> str:
    """The one text, or the ends that several share. Secrets go first, as a cut could part one from its label."""
    first, *others = different = list(dict.fromkeys(re.sub(r'"?\*{3,}"?', "\0", masked(text)) for text in texts))
    head, tail = shared_ends(different) if others else (first, first)
    if others or (short and len(first) > _HEAD_CHARS + _TAIL_CHARS):
        first = f"{head[:_HEAD_CHARS]}\0{tail[-_TAIL_CHARS:]}"
    # A character that is not safe to print becomes `?`, which fits it.
    pattern = re.sub("\0+", "*", glob.escape(first))
    return "".join(each if each.isprintable() or each in "\n\t" else "?" for each in pattern)
