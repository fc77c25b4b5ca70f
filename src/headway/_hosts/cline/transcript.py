"""Cline's sessions: a document of Anthropic messages for each agent. `tasks` reads what older versions kept."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from headway._hosts.cline.tasks import NAME
from headway._transcripts.interface import Format, Reader, Row, Run
from headway._wire import anthropic
from headway._wire.fields import decoded, is_set, keyword, label, object_at, objects, text_of, total, words_in

_TASKS: Final = "tasks/*/api_conversation_history.json"
_EXTENSION: Final = "User/globalStorage/saoudrizwan.claude-dev"


class _Sessions(Reader):
    def add(self, row: Row) -> Iterator[Run]:
        if _recognises(row):
            messages = objects(row["messages"], "messages")
            sent = [each for each in messages if not is_set(object_at(each, "metadata").get("displayOnly"))]
            id = label(row.get("sessionId")) or self.source.unnamed_run()
            parent = label(object_at(row, "origin").get("parentThreadId"))
            yield Run(id, anthropic.events_of(list(map(_as_anthropic, sent))), parent)


def _as_anthropic(message: Row) -> Row:
    content, metadata, metrics = message.get("content"), object_at(message, "metadata"), object_at(message, "metrics")
    # Reminders belong to no run of the user's. Nor does what is typed during a run, but that has a tag round it.
    is_reminder = total(metadata.get("userRunSpan")) == 0 and not words_in(content).startswith("<user_input")
    return message | {
        "content": content if isinstance(content, str) else list(map(_cleaned, objects(content, "content"))),
        "synthetic": is_reminder or metadata.get("kind") == "compaction_summary",
        "usage": {"input_tokens": metrics.get("inputTokens"), "output_tokens": metrics.get("outputTokens")},
    }


def _cleaned(block: Row) -> Row:
    """A result without the queries that it repeats, and a sub-agent's report without its counts."""
    if keyword(block.get("type")) != "tool_result":
        return block
    content = block.get("content")
    if isinstance(report := decoded(content), dict) and report.keys() >= {"text", "iterations"}:
        return block | {"content": report["text"]}
    if not (isinstance(content, list) and all(isinstance(each, dict) and "query" in each for each in content)):
        return block
    failed = is_set(block.get("is_error")) or not all(is_set(each.get("success")) for each in content)
    return block | {
        "content": [text_of(each.get("result") or each.get("error")) for each in content],
        "is_error": failed,
    }


def _recognises(row: Row) -> bool:
    return row.keys() >= {"version", "updated_at", "agent", "sessionId", "messages"}


def _find() -> Iterator[Path]:
    home, env = Path.home(), os.environ
    data = Path(env.get("CLINE_DATA_DIR") or Path(env.get("CLINE_DIR") or home / ".cline", "data"))
    yield from Path(env.get("CLINE_SESSION_DATA_DIR") or data / "sessions").glob("*/*.messages.json")
    yield from data.glob(_TASKS)
    yield from home.glob(f".*-server*/data/{_EXTENSION}/{_TASKS}")  # An editor on another machine works on this one.
    for editors in (
        env.get("XDG_CONFIG_HOME") or home / ".config",
        home / "Library/Application Support",
        env.get("APPDATA"),
    ):
        yield from Path(editors).glob(f"*/{_EXTENSION}/{_TASKS}") if editors else ()


FORMAT = Format(
    name=NAME,
    recognises=_recognises,
    reader=_Sessions,
    find=_find,
    companions=(
        *("ui_messages.json", "task_metadata.json", "context_history.json"),
        *("data/sessions/*/[0-9]*_?????.json", "data/sessions/*/*.compaction.json"),
    ),
)
