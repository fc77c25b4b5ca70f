"""Files of messages: a conversation to a row, a message to a row, or a request to a row."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from headway._scan.reading.formats import DIALECTS
from headway._scan.reading.wrappers import is_message, lists_in, reply_in
from headway._transcripts.families import related, run_of
from headway._transcripts.interface import Format, Reader, Row, Run, Source, Unreadable
from headway._transcripts.request_logs import RequestLog, with_usage
from headway._wire import histories
from headway._wire.fields import first_of, label


def as_format(dialects: Sequence[histories.Reader] = DIALECTS) -> Format:
    return Format(name="messages", recognises=_recognises, reader=lambda source: _Messages(source, dialects))


def _recognises(row: Row) -> bool:
    try:
        return bool(_loose_messages(row)) or next(lists_in(row), None) is not None
    except ValueError:  # It has messages, and the reader will say what is wrong with them.
        return True


def _loose_messages(row: Row) -> list[Row]:
    """Those of a row that is one message, or one response."""
    if "messages" in row or ("input" in row and "type" not in row) or "contents" in row:
        return []
    if is_message(row) or row.get("type") == "reasoning":
        return [row]
    if is_message(row.get("message")):
        return [row["message"]]
    reply = reply_in(row)
    return with_usage(reply.messages, reply.usage) if reply else []


class _Messages(Reader):
    def __init__(self, source: Source, dialects: Sequence[histories.Reader]) -> None:
        super().__init__(source)
        self._dialects, self._order = dialects, count()
        self._requests = RequestLog(source, self._run_of)
        self._loose: dict[tuple[str | None, str | None], list[tuple[int, Row]]] = {}
        """By conversation and sub-agent, where the rows name them."""

    def add(self, row: Row) -> Iterator[Run]:
        if messages := _loose_messages(row):
            # A bad message is reported now, with its line, and does not cost the rest.
            with suppress(Unreadable):  # That is for the whole run to tell.
                self._run_of("", messages)
            conversation = label(first_of(row, "conversation_id", "session_id", "thread_id"))
            held = self._loose.setdefault((conversation, label(row.get("parent_tool_use_id"))), [])
            held += zip(self._order, messages, strict=False)
            return
        found = None
        for found in lists_in(row):
            with self.source.reporting(f"run {found.id}" if found.id else "this run"):
                if found.is_request:
                    yield from self._requests.add(found)
                else:
                    yield self._run_of(found.id or self.source.unnamed_run(), found.messages)
        if found is None and "messages" in row and "type" not in row:
            raise Unreadable("'messages' is not a list of messages")

    def end_array(self) -> list[Run]:
        loose, self._loose, runs = self._loose, {}, []
        ids = {name: name or self.source.unnamed_run() for name in {name for name, _ in loose}}
        for (conversation, agent), held in loose.items():
            id, (places, messages) = ids[conversation], zip(*held, strict=True)
            with self.source.reporting(f"run {id}"):
                runs.append(self._run_of(f"{id}/{agent}" if agent else id, messages, agent and id, places))
        return related(runs)

    def finish(self) -> Iterator[Run]:
        yield from self._requests.finish()
        yield from self.end_array()

    def _run_of(self, id: str, messages: Sequence[Row], parent: str | None = None, places: Sequence[int] = ()) -> Run:
        try:
            dialect = histories.reader_of(messages, self._dialects)
        except ValueError as error:
            raise Unreadable(str(error)) from None
        dialect = dialect if dialect in self._dialects else self._dialects[0]  # Plain text, in the format asked for.
        if places and dialect in histories.READERS:
            return replace(
                run_of(id, parent, dialect.events_of, zip(places, messages, strict=True)), format=dialect.NAME
            )
        return Run(id, dialect.events_of(messages), parent, format=dialect.NAME)
