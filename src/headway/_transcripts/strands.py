"""The sessions that Strands saves: a folder for each agent, with a file for each of its messages."""

from collections.abc import Iterator

from headway._transcripts.interface import Format, Reader, Row, Run, Source
from headway._transcripts.json_rows import value_in
from headway._transcripts.opening import text_stream
from headway._wire import bedrock


class _Agent(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._messages: dict[int, Row] = {}

    def add(self, row: Row) -> None:
        if _recognises(row):
            self._messages[int(row["message_id"])] = row["message"]

    def finish(self) -> Iterator[Run]:
        """The first message's file stands for the whole folder."""
        id, path = self.source.name, self.source.path
        if path and path.name == "message_0.json":
            id = "/".join(path.resolve().parts[-5:-2:2])  # session_ID/agents/agent_ID/messages/message_0.json
            for other in sorted(set(path.parent.glob("message_*.json")) - {path}):
                with self.source.reporting(other.name), open(other, "rb") as file:
                    self.add(value_in(text_stream(file)))
        elif path and path.match("message_*.json") and path.with_name("message_0.json").exists():
            return
        if self._messages:
            yield Run(id, bedrock.events_of([message for _, message in sorted(self._messages.items())]))


def _recognises(row: Row) -> bool:
    return "redact_message" in row and "message_id" in row


FORMAT = Format(
    name="strands",
    recognises=_recognises,
    reader=_Agent,
    companions=("session_*/session.json", "agent_*/agent.json", "agent_*/messages/message_[1-9]*.json"),
)
