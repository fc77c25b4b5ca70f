"""OpenAI Chat Completions. The messages are read one level up, where `judge` gets them without the other formats."""

from collections.abc import Mapping
from typing import Any

from headway._transcripts.interface import Dialect
from headway._transcripts.openai_chat import events_of, role_of


def _recognises(message: Mapping[str, Any]) -> bool:
    has_calls = message.get("tool_calls") or message.get("function_call")
    return bool(has_calls) and role_of(message) == "assistant"


FORMAT = Dialect(name="openai-chat", recognises=_recognises, events_of=events_of)
