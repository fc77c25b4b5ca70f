"""Files of messages: a conversation to a row, a message to a row, or a request to a row."""

from collections.abc import Iterator

from headway._transcripts.dialect_choice import dialect_of, run_of
from headway._transcripts.formats.model_apis import CHAT as PLAIN
from headway._transcripts.interface import Dialect, Format, Reader, Row, Source, Unreadable
from headway._transcripts.request_logs import RequestLog
from headway._transcripts.wrappers import is_message, lists_in, reply_in, with_usage
from headway._wire.events import Run
from headway._wire.fields import first_of, label


def as_format(forced: Dialect | None) -> Format:
    return Format(name="messages", recognises=_recognises, reader=lambda source: _Conversations(source, forced))


def _recognises(row: Row) -> bool:
    try:
        return bool(_loose_messages(row)) or next(lists_in(row), None) is not None
    except ValueError:  # It has messages, and the reader will say what is wrong with them.
        return True


def _loose_messages(row: Row) -> list[Row]:
    """Those of a row that is one message, or one response."""
    if "messages" in row or ("input" in row and "type" not in row):
        return []
    if is_message(row) or row.get("type") == "reasoning":
        return [row]
    if is_message(row.get("message")):
        return [row["message"]]
    reply = reply_in(row)
    return with_usage(reply.messages, reply.usage) if reply else []


class _Conversations(Reader):
    def __init__(self, source: Source, forced: Dialect | None) -> None:
        super().__init__(source)
        self._forced = forced
        self._requests = RequestLog(source, forced)
        self._loose: dict[tuple[str | None, str | None], list[Row]] = {}
        """By conversation and sub-agent, where the rows name them."""

    def add(self, row: Row) -> Iterator[Run]:
        if messages := _loose_messages(row):
            # A bad message is reported now, with its line, and does not cost the rest.
            (dialect_of(messages, self._forced) or PLAIN).events_of(messages)
            conversation = label(first_of(row, "conversation_id", "session_id", "thread_id"))
            self._loose.setdefault((conversation, label(row.get("parent_tool_use_id"))), []).extend(messages)
            return
        found = None
        for found in lists_in(row):
            with self.source.reporting(f"run {found.id}" if found.id else "this run"):
                if found.is_request:
                    yield from self._requests.add(found)
                else:
                    yield run_of(found.id or self.source.unnamed_run(), found.messages, self._forced)
        if found is None and "messages" in row and "type" not in row:
            raise Unreadable("'messages' is not a list of messages")

    def end_array(self) -> Iterator[Run]:
        loose, self._loose = self._loose, {}
        ids = {name: name or self.source.unnamed_run() for name in {name for name, _ in loose}}
        for (conversation, agent), messages in loose.items():
            id = ids[conversation]
            with self.source.reporting(f"run {id}"):
                run = run_of(f"{id}/{agent}" if agent else id, messages, self._forced)
                run.parent = id if agent else None
                yield run

    def finish(self) -> Iterator[Run]:
        yield from self._requests.finish()
        yield from self.end_array()
