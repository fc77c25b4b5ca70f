"""Lists of messages, however they are wrapped, each read in its own dialect."""

from collections.abc import Iterator

from headway.transcripts.events import Run
from headway.transcripts.formats import dialects
from headway.transcripts.formats.openai_chat import FORMAT as PLAIN
from headway.transcripts.interface import Dialect, Format, Reader, Row, Source


def as_format(dialect: Dialect | None) -> Format:
    return Format(
        name="messages",
        recognises=lambda row: "role" in row or "messages" in row,
        reader=lambda source: _Conversations(source, dialect),
    )


class _Conversations(Reader):
    def __init__(self, source: Source, dialect: Dialect | None) -> None:
        super().__init__(source)
        self._dialects = [dialect] if dialect else dialects()
        self._loose: list[Row] = []

    def add(self, row: Row) -> Iterator[Run]:
        if "messages" in row:
            yield self._run(row.get("id"), row["messages"])
        elif "role" in row:
            self._loose.append(row)

    def finish(self) -> Iterator[Run]:
        if self._loose:
            yield self._run(None, self._loose)

    def _run(self, id: object, messages: list[Row]) -> Run:
        dialect = next((each for message in messages for each in self._dialects if each.recognises(message)), PLAIN)
        return Run(str(id or self.source.name), dialect.events_of(messages), format=dialect.name)
