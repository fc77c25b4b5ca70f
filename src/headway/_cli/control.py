"""`headway allow`, `pause`, `resume` and `trust`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from headway._cli.log import call_in, clear_errors, conversation_in, entries_in, time_of

if TYPE_CHECKING:
    from headway._stores.log import Logged


def register(app: typer.Typer) -> None:
    for command in (allow, pause, resume, trust):
        app.command()(command)


def allow(
    always: Annotated[bool, typer.Option("--always", help="Also write a rule for it in the policy file.")] = False,
    conversation: Annotated[str, typer.Option(metavar="TEXT", help="The conversation whose id contains this.")] = "",
) -> None:
    """Let the call last refused repeat for the rest of its conversation."""
    with clear_errors():
        call = _call_meant(conversation)
        where = conversation_in(call) + (f", at work in {call.project}" if call.project else "")
        if _allow_in_its_conversation(call):
            _say(f"Allowed {call_in(call)} for the rest of {where}. Tell the agent to go on.")
        elif not always:
            _fail(f"Nothing was allowed: the guard no longer has the refusal of {call_in(call)} in {where}.")
        if always:
            _allow_always(call)


def pause(
    duration: Annotated[str | None, typer.Argument(help="As in 30m or 2h. By default, until `headway resume`.")] = None,
) -> None:
    """Stop refusing and advising, in every session of every agent program."""
    from headway._control import pause

    with clear_errors():
        until = pause.pause(None if duration is None else pause.seconds_in(duration))
    _say(f"Headway is {pause.described(until)}.")


def resume() -> None:
    """End a pause."""
    from headway._control import pause

    with clear_errors():
        _say("Headway has resumed." if pause.resume() else "Headway was not paused.")
    if (mode := os.environ.get("HEADWAY_MODE", "").strip().lower()) in ("observe", "off"):
        _say(f"HEADWAY_MODE={mode} still holds for agents started from this shell.")


def trust(
    path: Annotated[Path, typer.Argument(help="A headway.toml, or a folder that it applies to.")] = Path(),
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
) -> None:
    """Let a project's headway.toml, as it is now, reword messages and run noise patterns."""
    from headway._control import policies, trust
    from headway._policy import Policy, errors_naming, parsed

    with clear_errors():
        file = policies.policy_file(str(path)) if path.is_dir() else os.path.abspath(path)
        if file is None or (path.is_dir() and policies.is_users_own(file)):
            _fail(f"There is no project's {policies.POLICY_NAME} for {os.path.abspath(path)}.")
        content = policies.content_of(file)
        if revoke:
            trust.revoke(content)
            _say(f"{file} is not trusted now.")
            return
        with errors_naming(file):
            Policy(**(keys := parsed(content.decode("utf-8-sig"))))
        trust.trust(content)
    _say(f"Trusted {file}, until it changes. To undo that, add --revoke.")
    for name, value in trust.remove_what_needs_trust(keys).items():
        _say(f"  {name} = {value!r}")


def _call_meant(conversation: str) -> "Logged":
    from headway._control.allowing import candidates

    entries = entries_in(None, conversation)
    # One id may be the start of another, and a whole id must always be enough.
    entries = [entry for entry in entries if entry.conversation == conversation] or entries
    calls = candidates(entries, os.getcwd(), os.environ)
    if not calls:
        among = f" in a conversation with {conversation!r} in its id" if conversation else ""
        _fail(f"Nothing to allow: no call was refused in the last day{among}.")
    if len(calls) > 1:
        _fail(
            "Calls were refused in several conversations at about the same time. Choose one with --conversation:",
            *(f"  {call.conversation}  {time_of(call)}  {call_in(call)}  {call.project or ''}" for call in calls),
        )
    if not calls[0].tool:
        _fail("The last stop was for a model's text, not for a call. Send the agent a new message, or `headway pause`.")
    if calls[0].rule == "budget":
        _fail("The last refusal was for the policy's [budget]. Raise that, or send the agent a new message.")
    return calls[0]


def _allow_in_its_conversation(call: "Logged") -> bool:
    from headway._folders import default_database
    from headway._guard import Guard
    from headway._stores.sqlite import mark_allowed

    faults: list[Exception] = []
    guard = Guard(store="sqlite://?timeout=5", on_fault=lambda _, error: faults.append(error))
    allowed = guard.conversation(call.conversation, agent=call.agent).allow()
    guard.close()
    if faults:
        raise faults[0]
    if allowed:
        mark_allowed(default_database(), call)
    return allowed or call.allowed


def _allow_always(call: "Logged") -> None:
    from headway._control import policies, trust
    from headway._control.allowing import NoRuleError, with_rule
    from headway._folders import user_policy
    from headway._hosts.setup.changes import apply, changes_for
    from headway._hosts.setup.interface import SetupError
    from headway._policy import Policy, errors_naming, parsed

    # The file that applies there. A new one in the project would put the user's own out of force.
    file = policies.policy_file(call.project) or user_policy()
    own = policies.is_users_own(file)
    old = policies.content_of(file) if os.path.lexists(file) else b""
    trusted = own or trust.is_trusted(old)
    try:
        with errors_naming(file):
            Policy(**(parsed if trusted else lambda text: trust.parsed_untrusted(text)[0])(old.decode("utf-8-sig")))
        text = with_rule(old.decode("utf-8-sig"), call)
        if not trusted:
            trust.parsed_untrusted(text)
        changes = changes_for({Path(file): text}, None if own else Path(file).parent)
        if trusted and not own:
            trust.trust(text.encode())
        apply(changes)
    except NoRuleError as error:
        _fail(
            f"No rule was written, as {error}. To write one yourself, add this to {file}:",
            *("  [[match]]", f'  tool = "{call.tool}"', '  command = "ITS FIRST WORDS*"', "  unlimited = true"),
        )
    except SetupError as error:
        raise ValueError(str(error)) from None
    reach = "wherever a project has no policy of its own" if own else "in that project"
    _say(f"{'Wrote a rule to' if changes else 'There is a rule in'} {file}: {call_in(call)} may repeat {reach}.")


def _say(line: str, *, err: bool = False) -> None:
    from headway._scan.display import one_line

    typer.echo(one_line(line), err=err)


def _fail(*lines: str) -> NoReturn:
    for line in lines:
        _say(line, err=True)
    raise typer.Exit(1)
