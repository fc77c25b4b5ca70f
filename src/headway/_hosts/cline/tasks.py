"""The tasks of Cline's editor extension, turned into the Anthropic messages that they nearly are.

A call may be XML in the model's text, and a result may be text in the next user message.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from headway._transcripts.interface import blocks_in
from headway._wire import anthropic
from headway._wire.dialects import xml_calls
from headway._wire.events import Event
from headway._wire.fields import Row, keyword, object_at, text_of, total, words_in

NAME: Final = "cline"
_HEADING: Final = re.compile(r"\[\w+(?: .*?)?\] Result:(?:\n|\Z)", re.DOTALL)
_TYPED_BY_A_PERSON: Final = re.compile(r"^<(?:task|feedback|answer|user_message)>", re.MULTILINE)
_FAILED: Final = "The tool execution failed"


def recognises(message: Mapping[str, Any]) -> bool:
    content = message.get("content")
    if not isinstance(content, list) or keyword(message.get("role")) != "user":
        return False
    texts = (words_in([block]) for block in content)
    return any(text.startswith("<environment_details>") or _HEADING.match(text) for text in texts)


def events_of(messages: Sequence[Row]) -> list[Event]:
    return anthropic.events_of(list(_as_anthropic(messages)))


def _as_anthropic(messages: Sequence[Row]) -> Iterator[Row]:
    calls: list[Row] = []
    for message in messages:
        role, content = keyword(message.get("role")), message.get("content")
        blocks = blocks_in(content)
        if role == "assistant":
            native = [block for block in blocks if keyword(block.get("type")) == "tool_use"]
            calls = [_without_checklist(call) for call in native] or [
                {"type": "tool_use", "id": name, "name": name, "input": args}
                for name, args in xml_calls(words_in(blocks))
            ]
            tokens = total(*object_at(object_at(message, "metrics"), "tokens").values())
            said = [block for block in blocks if block not in native]
            yield {"role": role, "content": said + calls, "usage": {"total_tokens": tokens}}
        elif role == "user":
            results = list(_results(blocks, expected=bool(calls)))
            if results:
                yield {"role": role, "content": results}
            # Further into a result, such a tag is part of what the tool found.
            openings = [words_in([block]) for block in blocks] + [result["content"] for result in results]
            typed = any(_TYPED_BY_A_PERSON.search(text, 0, 300) for text in openings)
            if typed or not results:
                yield {"role": role, "content": "", "synthetic": not typed}
            calls = []


def _without_checklist(call: Row) -> Row:
    """Any call may carry the model's list of things to do, which the tool never sees."""
    return call | {"input": {key: value for key, value in object_at(call, "input").items() if key != "task_progress"}}


def _results(blocks: list[Row], *, expected: bool) -> Iterator[Row]:
    """Cline's reminders and the state of the editor follow the results, and are left out."""
    for index, block in enumerate(blocks):
        if keyword(block.get("type")) == "tool_result":
            yield _result(text_of(block.get("content")), block)
        elif expected and (_HEADING.match(text := words_in([block])) or index == 0):  # With pictures, no heading.
            following = blocks[index + 1 :]
            if _HEADING.fullmatch(text):
                text, following = words_in(following[:1]), following[1:]
            pictures = [each for each in following[:1] if keyword(each.get("type")) == "image"]
            yield _result(text_of([text, *pictures]), {})


def _result(text: str, block: Row) -> Row:
    heading = _HEADING.match(text)
    text = text[heading.end() :] if heading else text
    return block | {
        "type": "tool_result",
        "content": text,
        "is_error": block.get("is_error") or text.startswith(_FAILED),
    }
