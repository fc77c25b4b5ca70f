"""`headway allow`, `pause`, `resume` and `trust`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from headway._cli.log import call_in, conversation_in, entries_in, time_of
from headway._cli.output import clear_errors, fail, say
from headway._scan.display import counted

if TYPE_CHECKING:
    from headway._control.allowing import Freed
    from headway._control.incidents import Incident

_STORE: Final = "sqlite://?timeout=5"


def register(app: typer.Typer) -> None:
    for command in (allow, pause, resume, trust):
        app.command()(command)


def allow(
    always: Annotated[bool, typer.Option("--always", help="Also write a rule for it in the policy file.")] = False,
    conversation: Annotated[str, typer.Option(metavar="TEXT", help="The conversation whose id contains this.")] = "",
) -> None:
    """Let the calls of the loop last refused repeat for the rest of its conversation."""
    from headway._control.allowing import free
    from headway._stores import mark_allowed

    with clear_errors():
        loop = _loop_meant(conversation, again=always)
        call = loop.last
        where = conversation_in(call) + (f", at work in {call.project}" if call.project else "")
        if freed := free(_STORE, loop):
            say(f"Allowed {_described(loop, freed)} for the rest of {where}. Tell the agent to go on.")
            mark_allowed(_STORE, call)
        elif not always:
            fail(f"Nothing was allowed: the guard no longer has the refusal of {call_in(call)} in {where}.")
        if always:
            _allow_always(loop, freed)


def pause(
    duration: Annotated[str | None, typer.Argument(help="As in 30m or 2h. By default, until `headway resume`.")] = None,
) -> None:
    """Stop refusing and advising, in every session of every agent program."""
    from headway._control import pause

    with clear_errors():
        until = pause.pause(None if duration is None else pause.seconds_in(duration))
    say(f"Headway is {pause.described(until)}.")


def resume() -> None:
    """End a pause."""
    from headway._control import pause

    with clear_errors():
        say("Headway has resumed." if pause.resume() else "Headway was not paused.")
    if (mode := os.environ.get("HEADWAY_MODE", "").strip().lower()) in ("observe", "off"):
        say(f"HEADWAY_MODE={mode} still holds for agents started from this shell.")


def trust(
    path: Annotated[Path, typer.Argument(help="A headway.toml, or a folder that it applies to.")] = Path(),
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
) -> None:
    """Let a project's headway.toml apply, as it is now."""
    from headway._control import policy_files, trust

    with clear_errors():
        place = os.path.abspath(path)
        found = next(policy_files.paths_above(place), None) if path.is_dir() else place
        if found is None or policy_files.is_users_own(found):
            fail(f"There is no project's {policy_files.POLICY_NAME} for {place}. Your own needs no trust.")
        file = policy_files.File(found, policy_files.content_of(found))
        if revoke:
            trust.revoke(file.content)
            say(f"{found} is not trusted now.")
            return
        keys = file.keys()
        trust.trust(file.content)
    say(f"Trusted {found}, until it changes. To undo that, add --revoke.")
    say(*(f"  {name} = {value!r}" for name, value in keys.items()))


def _loop_meant(conversation: str, *, again: bool) -> "Incident":
    from headway._control.allowing import candidates

    entries = entries_in(None, conversation)
    # One id may be the start of another, and a whole id must always be enough.
    entries = [entry for entry in entries if entry.conversation == conversation] or entries
    loops = candidates(_STORE, entries, os.getcwd(), os.environ, again=again)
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
    if calls[0].rule == "budget":
        fail("The last refusal was for the policy's [budget]. Raise that, or send the agent a new message.")
    return loops[0]


def _described(loop: "Incident", freed: "Freed") -> str:
    if freed.whole_tool:
        return f"{loop.last.tool} with any arguments"
    others = f" and {counted(freed.calls - 1, 'other call')} of its loop" if freed.calls > 1 else ""
    return call_in(loop.last) + others


def _allow_always(loop: "Incident", freed: "Freed | None") -> None:
    from headway._control import matches, trust
    from headway._control.allowing import NoRuleError, with_rules
    from headway._control.policy_files import File, files_for
    from headway._folders import user_policy
    from headway._hosts.setup.changes import apply, changes_for
    from headway._hosts.setup.interface import SetupError

    # A file that waits for trust is not among these, so it is neither written to nor trusted.
    files = files_for(loop.last.project)[0] or (File(user_policy(), b"", is_own=True),)
    file, path = files[-1], Path(files[-1].path)
    calls = loop.calls if freed and not freed.whole_tool else [loop.last]
    try:
        text, tables = with_rules(files, calls)
        if tables:
            changes = changes_for({path: text}, None if file.is_own else path.parent)
            if not file.is_own:
                trust.trust(text.encode())
            apply(changes)
    except NoRuleError as error:
        lines = matches.as_toml([{"tool": loop.last.tool, "command": "ITS FIRST WORDS*", "unlimited": True}])
        fail(f"No rule was written, as {error}. To write one yourself, add this to {path}:", *_indented(lines))
    except SetupError as error:
        raise ValueError(str(error)) from None
    if tables:
        reach = "every project" if path == Path(user_policy()) else path.parent
        say(f"Wrote a rule to {path}, for {reach}:", *_indented(matches.as_toml(tables)))
    else:
        say(f"There is a rule in the policy already: {call_in(loop.last)} may repeat.")
    if freed and not freed.whole_tool and freed.calls > len(calls):
        say(f"The log does not have {counted(freed.calls - len(calls), 'other call')} of the loop, so no rule does.")


def _indented(text: str) -> list[str]:
    return [f"  {line}" for line in text.split("\n")]
