"""`headway pause`, `resume` and `trust`."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from headway._cli.options import Store, is_users_database, store_url
from headway._cli.output import clear_errors, fail, say
from headway._control import policy_files
from headway._control import trust as trusted
from headway._control.allowing import ids_with
from headway._control.durations import seconds_in
from headway._control.overrides import database_of, described, load, save
from headway._stores import conversations

_Conversation = Annotated[str | None, typer.Option(metavar="ID", help="Only the conversation whose id contains this.")]


def pause(
    duration: Annotated[str | None, typer.Argument(help="As in 30m or 2h. By default, until `headway resume`.")] = None,
    conversation: _Conversation = None,
    store: Store = None,
) -> None:
    """Stop refusing and advising, in every conversation or in one."""

    with clear_errors():
        until = None if duration is None else time.time() + seconds_in(duration)
        overrides = load(url := store_url(store))
        if conversation is None:
            overrides.until, name = until, ""
        else:
            name = _one_of((each.id for each in conversations(url)), conversation, "conversation")
            overrides.paused[name] = until
        save(url, overrides)
        say(f"Headway is {described(overrides.paused_until(name) or until)}{name and f' in {name}'}.")
        if conversation is None and not is_users_database(url):
            say("That is for the proxies on that store. For your agent programs, add --store sqlite://")
            if (database := database_of(url)) and not os.path.exists(database):
                say(f"No proxy has used {database} yet, so check that path.")


def resume(conversation: _Conversation = None, store: Store = None) -> None:
    """End every pause, or that of one conversation."""

    with clear_errors():
        overrides = load(url := store_url(store))
        if conversation is None:
            was_paused = overrides.paused_until() or overrides.paused_ones()
            overrides.resume_all()
            line = "Headway has resumed." if was_paused else "Headway was not paused."
        elif until := overrides.paused_until():
            fail(f"Headway is {described(until)} in every conversation. To end that, leave out --conversation.")
        else:
            del overrides.paused[name := _one_of(overrides.paused_ones(), conversation, "paused conversation")]
            line = f"Headway has resumed in {name}."
        save(url, overrides)
    say(line)
    if (mode := os.environ.get("HEADWAY_MODE", "").strip().lower()) in ("observe", "off"):
        say(f"HEADWAY_MODE={mode} still holds for agents started from this shell.")


def trust(
    path: Annotated[Path, typer.Argument(help="A headway.toml, or a folder that it applies to.")] = Path(),
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
) -> None:
    """Let a project's headway.toml apply, as it is now."""

    with clear_errors():
        place = os.path.abspath(path)
        found = next(policy_files.paths_above(place), None) if path.is_dir() else place
        if found is None or any(policy_files.in_one_folder(found, own) for own in policy_files.users_own()):
            fail(f"There is no project's {policy_files.POLICY_NAME} for {place}. Your own needs no trust.")
        if os.path.basename(found) != policy_files.POLICY_NAME:
            fail(f"Nothing was trusted: only a file named {policy_files.POLICY_NAME} applies to a project.")
        file = policy_files.File(found, policy_files.content_of(found))
        if revoke:
            trusted.revoke(file.content)
            say(f"{found} is not trusted now.")
            return
        keys = file.keys()
        trusted.trust(file.content)
    say(f"Trusted {found}, until it changes. To undo that, add --revoke.")
    say(*(f"  {name} = {value!r}" for name, value in keys.items()))


def _one_of(ids: Iterable[str], part: str, noun: str) -> str:
    found = ids_with(part, ids)
    if not found:
        fail(f"No {noun} has {part!r} in its id.")
    if len(found) > 1:
        fail(f"{len(found):,} {noun}s have {part!r} in their ids. Give more of one:", *(f"  {id}" for id in found[:20]))
    return found[0]
