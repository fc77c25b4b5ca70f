"""Files of messages: a conversation to a row, a message to a row, or a request to a row."""

from collections.abc import Iterator, Sequence
from functools import partial

from headway._scan.reading.formats import DIALECTS, expected
from headway._scan.reading.wrappers import is_message, lists_in, reply_in
from headway._transcripts.interface import Dialect, Format, Reader, Row, Run, Source, Unreadable
from headway._transcripts.request_logs import RequestLog, with_usage
from headway._wire import openai_chat
from headway._wire.fields import first_of, label
from headway._wire.histories import holds_a_call


def as_format(forced: Dialect | None) -> Format:
    return Format(name="messages", recognises=_recognises, reader=lambda source: _Messages(source, forced))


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
    def __init__(self, source: Source, forced: Dialect | None) -> None:
        super().__init__(source)
        self._forced = forced
        self._requests = RequestLog(source, partial(_run_of, forced=forced))
        self._loose: dict[tuple[str | None, str | None], list[Row]] = {}
        """By conversation and sub-agent, where the rows name them."""

    def add(self, row: Row) -> Iterator[Run]:
        if messages := _loose_messages(row):
            # A bad message is reported now, with its line, and does not cost the rest.
            (_dialect_of(messages, self._forced) or openai_chat).events_of(messages)
            conversation = label(first_of(row, "conversation_id", "session_id", "thread_id"))
            self._loose.setdefault((conversation, label(row.get("parent_tool_use_id"))), []).extend(messages)
            return
        found = None
        for found in lists_in(row):
            with self.source.reporting(f"run {found.id}" if found.id else "this run"):
                if found.is_request:
                    yield from self._requests.add(found)
                else:
                    yield _run_of(found.id or self.source.unnamed_run(), found.messages, self._forced)
        if found is None and "messages" in row and "type" not in row:
            raise Unreadable("'messages' is not a list of messages")

    def end_array(self) -> Iterator[Run]:
        loose, self._loose = self._loose, {}
        ids = {name: name or self.source.unnamed_run() for name in {name for name, _ in loose}}
        for (conversation, agent), messages in loose.items():
            id = ids[conversation]
            with self.source.reporting(f"run {id}"):
                run = _run_of(f"{id}/{agent}" if agent else id, messages, self._forced)
                run.parent = id if agent else None
                yield run

    def finish(self) -> Iterator[Run]:
        yield from self._requests.finish()
        yield from self.end_array()


def _run_of(id: str, messages: Sequence[Row], forced: Dialect | None) -> Run:
    dialect = _dialect_of(messages, forced)
    # Calls in a shape that no dialect reads must not pass for a run with none, which has no loop.
    if dialect is None and any(map(holds_a_call, messages)):
        raise Unreadable(f"its tool calls are not in {expected(forced.NAME if forced else None)}")
    dialect = dialect or forced or openai_chat
    return Run(id, dialect.events_of(messages), format=dialect.NAME)


def _dialect_of(messages: Sequence[Row], forced: Dialect | None) -> Dialect | None:
    """None for messages that are plain text, as every dialect has them."""
    choices = [forced] if forced else DIALECTS
    return next((each for each in choices if any(map(each.recognises, messages))), None)
