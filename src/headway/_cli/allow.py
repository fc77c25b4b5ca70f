"""`headway allow`."""

import os
from pathlib import Path
from typing import Annotated, Final

import typer

from headway._cli.log import call_in, conversation_in, entries_in, time_of
from headway._cli.options import Store, is_users_database, store_url
from headway._cli.output import clear_errors, fail, say
from headway._control import allowing, matches, overrides, trust
from headway._control.incidents import Incident
from headway._control.policy_files import File, files_for
from headway._folders import user_policy
from headway._hosts.setup.changes import apply, changes_for
from headway._hosts.setup.interface import SetupError
from headway._scan.display import counted
from headway._stores import conversations, mark_allowed

_MOST_CONVERSATIONS: Final = 1000
"""That one pattern may be for. Their ids are read at every call."""


def allow(
    pattern: Annotated[
        str | None, typer.Argument(help="A glob on a command, for the conversations at work in this folder.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Also write a rule for it in the policy file.")] = False,
    conversation: Annotated[str, typer.Option(metavar="ID", help="The conversation whose id contains this.")] = "",
    store: Store = None,
) -> None:
    """Let the loop last refused, or the commands that fit a pattern, repeat for the rest of the conversation."""
    with clear_errors():
        if pattern is None:
            _allow_loop(store, conversation, always=always)
        else:
            _allow_pattern(pattern, store, conversation, always=always)


def _allow_loop(store: str | None, conversation: str, *, always: bool) -> None:
    loop, url = _loop_meant(store, conversation, again=always), store_url(store)
    call, freed = loop.last, _free(url, loop)
    if not always:
        if not freed:
            once = "the policy marks the call `once`, or " if call.rule == "duplicate_act" else ""
            fail(f"Nothing was allowed: {once}the guard has forgotten {call_in(call)} in {_place(loop)}.")
        return
    files = _files(call.project, url)
    calls = loop.calls if freed and not freed.whole_tool else [call]
    try:
        text, tables = allowing.with_rules(files, calls)
    except allowing.NoRuleError as error:
        hint = "run: headway allow --always 'ITS FIRST WORDS*'" if call.command else f"edit {files[-1].path}"
        fail(f"No rule was written, as {error}. To give one yourself, {hint}")
    _keep(files[-1], text, tables, url)
    if not freed:
        mark_allowed(url, call)
    elif not freed.whole_tool and freed.calls > len(calls):
        others = counted(freed.calls - len(calls), "other call")
        say(f"The log does not have {others} of the loop, which another conversation may still be refused.")


def _allow_pattern(pattern: str, store: str | None, conversation: str, *, always: bool) -> None:
    table, url, folder = allowing.table_of(pattern), store_url(store), os.getcwd()
    changed, known = overrides.load(url), conversations(url)
    if conversation:
        meant = allowing.ids_with(conversation, (each.id for each in known))
    else:
        at_work = {each.id for each in known if allowing.is_at_work(each.project, folder)}
        meant = sorted(at_work or {each.id for each in known if each.project is None})  # A plain proxy's have none.
    if len(meant) > _MOST_CONVERSATIONS:
        fail(f"Nothing was allowed: {len(meant):,} conversations are too many. Choose with --conversation.")
    if meant:
        changed.allow(table["command"], meant, {each.id for each in known})
        overrides.save(url, changed)
        whose = meant[0] if len(meant) == 1 else counted(len(meant), "conversation")
        say(f"Allowed the commands that fit `{pattern}` for the rest of {whose}.")
        # A stop holds for every call, whatever the policy says of it.
        for loop in allowing.standing(each for each in entries_in(store) if each.conversation in meant):
            if fits := allowing.fits(pattern, loop.last):
                _free(url, loop)
            elif fits is None and allowing.lift_stop(url, loop):
                say(f"Lifted the stop of {call_in(loop.last)}, which may fit. Tell the agent to go on.")
    elif conversation:
        fail(f"Nothing was allowed: no conversation has {conversation!r} in its id.")
    elif not always:
        fail(f"Nothing was allowed: no conversation is at work in {folder}. For those to come, add --always.")
    if always:
        file = _files(folder, url)[-1]
        tables = [] if table in file.keys().get("match", ())[:1] else [table]  # The first table that fits wins.
        _keep(file, matches.added(file.content.decode("utf-8-sig"), tables, first=True), tables, url)


def _loop_meant(store: str | None, conversation: str, *, again: bool) -> Incident:
    entries = entries_in(store)
    meant = set(allowing.ids_with(conversation, (entry.conversation for entry in entries)))
    entries = [entry for entry in entries if entry.conversation in meant]
    loops = allowing.candidates(store_url(store), entries, os.getcwd(), os.environ, again=again)
    calls = [loop.last for loop in loops]
    if not calls:
        among = f" in a conversation with {conversation!r} in its id" if conversation else ""
        fail(f"Nothing to allow: no call was refused in the last day{among}.")
    if len(calls) > 1:
        fail(
            "Calls were refused in several conversations at about the same time. Choose one with --conversation:",
            *(f"  {call.conversation}  {time_of(call)}  {call_in(call)}  {call.project or ''}" for call in calls),
        )
    if not calls[0].tool:
        fail("The last stop was for a model's text, not for a call. Send the agent a new message, or `headway pause`.")
    if limit := {"budget": "[budget]", "max_calls": "max_calls"}.get(calls[0].rule):
        fail(f"The last refusal was for the policy's {limit}. Raise that, or send the agent a new message.")
    return loops[0]


def _free(url: str, loop: Incident) -> allowing.Freed | None:
    if freed := allowing.free(url, loop):
        others = f" and {counted(freed.calls - 1, 'other call')} of its loop" if freed.calls > 1 else ""
        what = f"{loop.last.tool} with any arguments" if freed.whole_tool else call_in(loop.last) + others
        say(f"Allowed {what} for the rest of {_place(loop)}. Tell the agent to go on.")
        mark_allowed(url, loop.last)
    return freed


def _place(loop: Incident) -> str:
    return conversation_in(loop.last) + (f", at work in {loop.last.project}" if loop.last.project else "")


def _files(folder: str | None, url: str) -> tuple[File, ...]:
    """A file that waits for trust is not among these, so it is neither written to nor trusted."""

    return (is_users_database(url) and files_for(folder)[0]) or (File(user_policy(), b"", is_own=True),)


def _keep(file: File, text: str, tables: list[matches.Table], url: str) -> None:
    if not tables:
        say("There is a rule for it in the policy already.")
        return
    path, lines = Path(file.path), [f"  {line}" for line in matches.as_toml(tables).split("\n")]
    if not is_users_database(url):
        where = "to the proxy's --policy file and restart it, or for `headway run` to your own"
        fail(f"No rule was written, as that store names no policy file. Add this {where}:", *lines)
    try:
        changes = changes_for({path: text}, None if file.is_own else path.parent)
        if not file.is_own:
            trust.trust(text.encode())
        apply(changes)
    except SetupError as error:
        raise ValueError(str(error)) from None
    say(f"Wrote a rule to {path}, for {'every project' if file.path == user_policy() else path.parent}:", *lines)
