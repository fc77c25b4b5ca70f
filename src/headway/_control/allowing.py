"""`headway allow`: which loop the person means, what freeing it frees, and the tables that allow it for good."""

import fnmatch
import json
import os
import re
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Final, NamedTuple
from zlib import crc32

from msgspec.structs import replace

from headway._control import matches
from headway._control.incidents import Incident, incidents_in
from headway._control.policy_files import File, keys_of
from headway._core import turn
from headway._core.canonical import printable
from headway._core.policy import validated
from headway._core.profile import Profiles
from headway._core.secrets import MASK, masked
from headway._core.state import Codec, State
from headway._folders import Environment, is_within
from headway._guard import Guard
from headway._policy import parsed
from headway._stores import open_store
from headway._stores.base import DAY
from headway._stores.log import Logged, in_outline

_AT_ONCE_SECONDS: Final = 600
_BARE_MASK: Final = r'"(?:\\.|[^"\\])*+"|(\*{3})'
"""In JSON, where a number was. A string is matched only to pass over it."""
_CODEC: Final = Codec(excerpts=True)


class NoRuleError(ValueError):
    """No rule for this call alone can be written."""


class Freed(NamedTuple):
    calls: int
    whole_tool: bool
    """The loop's arguments varied, so its tool is now free whatever they are."""


def ids_with(part: str, ids: Iterable[str]) -> list[str]:
    """One id may be the start of another, and a whole id must always be enough."""
    found = sorted({id for id in ids if printable(part) in id})
    return [part] if part in found else found


def is_at_work(project: str | None, folder: str) -> bool:
    """In the folder, above it or below it."""
    return project is not None and os.path.isabs(project) and (is_within(project, folder) or is_within(folder, project))


def candidates(
    store: str, entries: Iterable[Logged], folder: str, environ: Environment, *, again: bool
) -> list[Incident]:
    """The latest loop of each conversation that the person may mean, newest first.

    That is the session whose shell they typed in, if the host puts its id in the environment; otherwise the sessions
    at work in this folder; otherwise any. Among those, one that was refused much earlier than another is ruled out.
    With `again`, a loop that is allowed already is as likely as any.
    """

    def recency(loop: Incident) -> float:
        """Advice kept nothing from running, so it gives way to a refusal of about the same time."""
        hinders = loop.last.kind != "advice" and (again or loop.ending != "allowed")
        return loop.last.time + hinders * _AT_ONCE_SECONDS

    recent = incidents_in(each for each in entries if abs(time.time() - each.time) < DAY)  # A clock can run fast.
    with closing(open_store(store, _CODEC)) as states:
        loops = [
            each for each in recent if each.last.kind != "advice" or _name_of_loop(states.read(_key(each)), each.last)
        ]
    latest = list({loop.last.conversation: loop for loop in sorted(loops, key=recency)}.values())
    values = {value for value in environ.values() if len(value) >= 16}
    meant = (
        [loop for loop in latest if loop.last.conversation.partition(":")[2] in values]
        or [loop for loop in latest if is_at_work(loop.last.project, folder)]
        or latest
    )
    meant.sort(key=recency, reverse=True)
    return [loop for loop in meant if recency(meant[0]) - recency(loop) < _AT_ONCE_SECONDS]


def free(store: str, loop: Incident) -> Freed | None:
    """Let the loop's calls repeat in its conversation. None if the guard no longer has it."""
    with closing(open_store(store, _CODEC)) as states:
        return states.update(_key(loop), _free, (loop.last,))


def table_of(pattern: str) -> matches.Table:
    """For a glob that the person typed."""
    if not pattern.strip():
        raise ValueError("the pattern is empty; give a glob on the command, as in './flaky.sh*'")
    if (hidden := re.sub(r"\*+", "*", masked(pattern))) != re.sub(r"\*+", "*", pattern):
        raise ValueError(f"the pattern seems to hold a secret, which would be stored; use {hidden!r}")
    return {"command": printable(pattern), "unlimited": True}


def standing(entries: Iterable[Logged]) -> list[Incident]:
    """Each agent's latest refusal, where that is of a command and has not been allowed."""
    latest = {_key(each): each for each in incidents_in(entries) if each.last.kind != "advice"}.values()
    return [each for each in latest if each.last.command and each.ending != "allowed"]


def fits(pattern: str, call: Logged) -> bool | None:
    """None if that hangs on words which the log has left out."""
    subject, spelt = call.subject or "", pattern.strip("*")
    profiles = Profiles(validated({"match": [table_of(pattern)]}))
    if profiles.table_for(call.tool, {"command": subject}).unlimited:
        return True
    as_logged = in_outline(replace(call, subject=spelt))
    if call.digest and (as_logged.subject, as_logged.digest) == (subject, call.digest):
        return True
    has_its_program = pattern.startswith("*") or fnmatch.filter(subject.split(), pattern.split()[0])
    return None if MASK in subject and has_its_program else False


def lift_stop(store: str, loop: Incident) -> bool:
    """Say whether there was one. The loop is judged as before."""
    with closing(open_store(store, _CODEC)) as states:
        return states.update(_key(loop), _lift_stop, ())


def with_rules(files: tuple[File, ...], calls: list[Logged]) -> tuple[str, list[matches.Table]]:
    """The strongest file's text, under which these calls are never refused, and the tables that were added."""
    *weaker, file = files
    text, tables = file.content.decode("utf-8-sig"), list[matches.Table]()

    def profiles(text: str) -> Profiles:
        return Profiles(validated(keys_of((*weaker, file._replace(content=text.encode())))))

    for call in calls:
        call = in_outline(call) if call.verbatim else call  # An older release logged it whole.
        args = _arguments(call)
        applying = profiles(text).table_for(call.tool, args)
        if applying.unlimited and not getattr(applying, "digest", None):  # An outline can have that only by chance.
            continue
        if applying.once:
            raise NoRuleError("the policy marks that call `once`")
        table = matches.fitting([(call.tool, args)], by_args=not call.command)
        if table.get("command", "*")[0] == "*" if call.command else args and len(table) == 1 and not call.digest:
            raise NoRuleError("the log has too little of the call to know it by")
        table |= {"digest": call.digest} if call.digest else {}
        table = matches.unlimited(table, profiles(text).settings, call.tool, args)
        if call.digest:  # Which other tables fit the whole call is unknown, so this one goes before them all.
            if table not in parsed(text).get("match", ()):
                text, tables = matches.added(text, [table], first=True), [*tables, table]
            continue
        tables.append(table)
        # The end of the file disturbs least. But the first table that fits wins, and one may fit already.
        tries = (matches.added(text, [table], first=first) for first in (False, True))
        if not (text := next((each for each in tries if profiles(each).table_for(call.tool, args).unlimited), "")):
            raise NoRuleError("no `[[match]]` could be made that fits the call")
    return text, tables


def _arguments(call: Logged) -> dict[str, object]:
    if call.subject is None:
        raise NoRuleError("the log does not have the call's arguments, as with `excerpts = false`")
    if not (call.verbatim or call.key) and call.subject.endswith("..."):  # As an older release clipped it.
        raise NoRuleError("the log has the call only in part")
    if call.rule == "duplicate_act" and not call.verbatim:
        raise NoRuleError("the log has the act only in part, so a rule would let others be made twice too")
    try:
        args = {"command": call.subject} if call.command else json.loads(re.sub(_BARE_MASK, _quoted, call.subject))
    except ValueError:
        args = None
    if not isinstance(args, dict):
        raise NoRuleError("the log has the call only in part, or with no named arguments")
    return args


def _quoted(found: re.Match[str]) -> str:
    return json.dumps(MASK) if found[1] else found[0]


def _free(state: State, call: Logged) -> Freed | None:
    name = _name_of_loop(state, call)
    if name is None or not turn.allow(state, name):
        return None
    return Freed(len(state.loops[name]), crc32(call.tool.encode()) in state.loops[name])


def _lift_stop(state: State) -> bool:
    stop, state.stopped = state.stopped, None
    return stop is not None


def _name_of_loop(state: State | None, call: Logged) -> str | None:
    """None if the guard would free nothing. An older state has only the call refused last, whose key ends its id."""
    loops, incident = state.loops if state else {}, call.incident or ""
    if incident in loops:
        return incident
    return "earlier" if any(incident.endswith(f"-{key:x}") for key in loops.get("earlier", ())) else None


def _key(loop: Incident) -> str:
    """An older release logged no key."""
    return loop.last.key or Guard().conversation(loop.last.conversation, agent=loop.last.agent)._key
