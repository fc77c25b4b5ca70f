"""`headway allow`: which refusal the person means, and the `[[match]]` that allows it for good."""

import glob
import json
import os
import time
from collections.abc import Iterable
from typing import Any, Final

import tomlkit
from tomlkit.items import Array

from headway._control.incidents import incidents_in
from headway._core.canonical import text_bytes
from headway._folders import Environment
from headway._guard import Guard
from headway._policy import Policy, parsed
from headway._stores.base import DAY
from headway._stores.log import Logged

_AT_ONCE_SECONDS: Final = 600
_PROOF_CALLS: Final = 30


class NoRuleError(ValueError):
    """The log does not tell enough of the call."""


def candidates(entries: Iterable[Logged], folder: str, environ: Environment) -> list[Logged]:
    """The last refusal of each conversation that the person may mean, newest first.

    That is the session whose shell they typed in, if the host puts its id in the environment; otherwise the sessions
    at work in this folder; otherwise any. Among those, one that was refused much earlier than another is ruled out.
    """
    calls = (incident.last for incident in incidents_in(entries))
    refused = [call for call in calls if call.kind != "advice" and time.time() - call.time < DAY]
    latest = list({call.conversation: call for call in sorted(refused, key=lambda call: call.time)}.values())
    values = {value for value in environ.values() if len(value) >= 16}
    meant = (
        [call for call in latest if call.conversation.partition(":")[2] in values]
        or [call for call in latest if call.project and _related(call.project, folder)]
        or latest
    )
    meant.sort(key=lambda call: -call.time)
    return [call for call in meant if meant[0].time - call.time < _AT_ONCE_SECONDS]


def rule_for(call: Logged) -> dict[str, Any]:
    """A `[[match]]` for this command, or for these arguments."""
    if call.subject is None:
        raise NoRuleError("the log does not have the call's arguments, as with `excerpts = false`")
    if not call.verbatim:
        raise NoRuleError("the log has the call only in part, or with a key masked")
    if call.command:
        return {"tool": glob.escape(call.tool), "command": glob.escape(call.subject), "unlimited": True}
    args = {name: glob.escape(text_bytes(value).decode()) for name, value in _arguments(call).items()}
    return {"tool": glob.escape(call.tool), **({"args": args} if args else {}), "unlimited": True}


def with_rule(text: str, call: Logged) -> str:
    """A policy file's text, with all else as it was, under which the call is never refused."""
    rule = rule_for(call)
    if rule in parsed(text).get("match", ()) and _lets_repeat(text, call):
        return text
    # The end of the file disturbs least. But the first table that fits wins, and one may fit already.
    for first in (False, True):
        if _lets_repeat(changed := _inserted(text, rule, first=first), call):
            return changed
    raise NoRuleError("no `[[match]]` could be made that fits the call")


def _inserted(text: str, rule: dict[str, Any], *, first: bool) -> str:
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    matches = document.get("match")
    table = tomlkit.inline_table() if isinstance(matches, Array) else tomlkit.table()
    for key, value in rule.items():
        table[key] = value if key != "args" else tomlkit.inline_table()
    if "args" in rule:
        table["args"].update(rule["args"])
    if matches is None:
        document["match"] = matches = tomlkit.aot()
    matches.insert(0 if first else len(matches), table)
    changed = document.as_string()
    return changed.replace("\n", "\r\n") if "\r\n" in text else changed


def _lets_repeat(text: str, call: Logged) -> bool:
    chat = Guard(Policy(match=parsed(text)["match"], mode="observe")).conversation("proof")
    args = {"command": call.subject} if call.command else _arguments(call)
    for _ in range(_PROOF_CALLS):
        verdict = chat.check(call.tool, args)
        if verdict.rule or chat.record("the same answer", call_id=verdict.call_id).rule:
            return False
    return True


def _arguments(call: Logged) -> dict[str, object]:
    try:
        args = json.loads(call.subject or "{}")
    except ValueError:
        args = None
    if not isinstance(args, dict):
        raise NoRuleError("the call has no named arguments to know it by")
    return args


def _related(project: str, folder: str) -> bool:
    """Whether either is inside the other."""
    first, second = (os.path.join(os.path.realpath(path), "") for path in (project, folder))
    return first.startswith(second) or second.startswith(first)
