"""`headway log`."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from json import dumps
from typing import Annotated, Final

import typer

from headway._cli.options import Project, Selection, Since, Store, if_in_use, store_url
from headway._cli.output import clear_errors, say
from headway._control.incidents import Incident, incidents_in
from headway._core.canonical import printable
from headway._folders import default_database
from headway._scan.display import counted, one_line
from headway._scan.streams import Stream
from headway._stores import read_log
from headway._stores.log import Logged

_MOST_SHOWN: Final = 160
_JSON_FIELDS: Final = "kind conversation agent tool call_id rule count reason observed project subject incident turns"
_ENDINGS: Final = {
    "advised": "ended at advice",
    "refused": "ended at a refusal",
    "stopped": "stopped",
    "allowed": "allowed by you",
}


def log(
    store: Store = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many to show.")] = 20,
    conversation: Annotated[str, typer.Option(metavar="TEXT", help="Only conversations whose id contains this.")] = "",
    since: Since = None,
    project: Project = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print a line of JSON for each advice, refusal and stop.")
    ] = False,
) -> None:
    """Show the latest loops, oldest first, and how each ended."""

    with clear_errors():
        selection = Selection.of(since, project)
        whole = incidents_in(entries_in(store, conversation))
    # An incident that began earlier is still counted whole.
    incidents = [each for each in whole if selection.has(each.entries[-1].time, each.last.project)]
    if not incidents:
        among = f" for a conversation with {conversation!r} in its id" if conversation else ""
        among += (f" for work in {selection.folder}" if project else "") + (" in that time" if since else "")
        place = default_database() if store is None else "that store" if "://" in store else store
        say(f"No interventions are logged in {place}{among}.", err=True)
        return
    if json:
        rows = ((entry, ending) for each in incidents for ending in [each.ending] for entry in each.entries)
        latest = sorted((row for row in rows if row[0].time >= selection.since), key=lambda row: row[0].time)
        lines = [_as_json(*row) for row in latest[-limit:]]
    else:
        lines = [*(line for each in incidents[-limit:] for line in _as_text(each)), "", _totals(incidents, limit)]
    Stream(sys.stdout).write("".join(f"{one_line(line)}\n" for line in lines))


def entries_in(store: str | None, conversation: str = "") -> list[Logged]:
    with if_in_use(store):
        return [entry for entry in read_log(store_url(store)) if printable(conversation) in entry.conversation]
    return []


def call_in(entry: Logged) -> str:
    """The tool, and the start of its command if that was kept."""
    return f"{entry.tool} `{one_line(entry.subject, _MOST_SHOWN)}`" if entry.subject else entry.tool


def conversation_in(entry: Logged) -> str:
    return entry.conversation if entry.agent is None else f"{entry.conversation} (agent {entry.agent})"


def time_of(entry: Logged) -> str:
    return datetime.fromtimestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")


def _as_json(entry: Logged, ending: str) -> str:
    fields = {name: getattr(entry, name) for name in _JSON_FIELDS.split()}
    time = datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="milliseconds")
    return dumps({"time": time, **fields, "ended": ending})


def _as_text(incident: Incident) -> Iterator[str]:
    last = incident.last
    yield f"{time_of(last)}  {last.kind:7}  {last.rule}  in {conversation_in(last)}"
    if last.project:
        yield f"    Project: {last.project}"
    if last.subject:
        yield f"    Call: {call_in(last)}"
    yield f"    {last.reason}"
    counts = {"Advised": incident.count("advice"), "Refused": incident.count("refusal")}
    course = [f"{verb} {'once' if times == 1 else f'{times} times'}." for verb, times in counts.items() if times]
    if incident.count("stop"):  # Not every host can end a turn, and a model may go on calling.
        after = incident.refused_after_stop
        course.append(f"Stopped, and {counted(after, 'more call')} refused after that." if after else "Stopped.")
    if incident.ending != "stopped":
        course.append("You allowed it." if incident.ending == "allowed" else "It went no further.")
    if last.turns > 1:
        course.append(f"That is {last.turns} scheduled turns running.")
    yield f"    {'Observed only, so none of this was done: ' if last.observed else ''}{' '.join(course)}"


def _totals(incidents: list[Incident], limit: int) -> str:
    endings = Counter("only observed" if each.last.observed else _ENDINGS[each.ending] for each in incidents)
    refused = sum(each.count("refusal") + each.refused_after_stop for each in incidents if not each.last.observed)
    since = time_of(min((each.entries[0] for each in incidents), key=lambda entry: entry.time))[:10]
    return (
        f"{counted(len(incidents), 'incident')} since {since}"
        f"{f' (the last {limit} shown)' if limit < len(incidents) else ''}: "
        f"{', '.join(f'{number:,} {ending}' for ending, number in endings.most_common())}. "
        f"{counted(refused, 'refusal')} in all."
    )
