"""Google ADK's sessions, or their events one by one. Each event holds a content of Gemini's API."""

from collections.abc import Iterator

from headway._transcripts.families import related, run_of
from headway._transcripts.interface import Format, Reader, Row, Run, Source
from headway._wire import gemini
from headway._wire.fields import first_of, is_set, label, object_at, objects


class _Sessions(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._events: list[Row] = []

    def add(self, row: Row) -> Iterator[Run]:
        if _is_event(row):
            self._events.append(row)
        elif _is_session(row):
            yield from _runs(label(row.get("id")) or self.source.unnamed_run(), objects(row["events"], "events"))

    def finish(self) -> Iterator[Run]:
        if self._events:
            yield from _runs(self.source.unnamed_run(), self._events)


def _runs(session: str, events: list[Row]) -> list[Run]:
    """Agents that work in parallel do not see each other's events, so each branch is a run."""
    branches: dict[str | None, list[tuple[int, Row]]] = {None: []}
    for place, event in enumerate(events):
        if (content := object_at(event, "content")) and not is_set(event.get("partial")):
            for part in objects(content.get("parts"), "parts"):
                answer = first_of(part, "functionResponse", "function_response") or {}
                object_at(answer, "response").pop("headway", None)  # The plugin's advice.
            content["usage"] = first_of(event, "usageMetadata", "usage_metadata")
            own = branches.setdefault(label(event.get("branch")), [])
            for contents in branches.values() if event.get("author") == "user" and not event.get("branch") else [own]:
                contents.append((place, content))
    return related(
        run_of(f"{session}/{branch}" if branch else session, branch and session, gemini.events_of, contents)
        for branch, contents in branches.items()
    )


def _is_event(row: Row) -> bool:
    return "author" in row and ("invocationId" in row or "invocation_id" in row)


def _is_session(row: Row) -> bool:
    return "events" in row and ("appName" in row or "app_name" in row)


FORMAT = Format(name="adk", recognises=lambda row: _is_event(row) or _is_session(row), reader=_Sessions)
