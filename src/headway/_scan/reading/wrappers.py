"""Finding lists of messages in the objects that datasets, requests and responses wrap them in."""

from collections.abc import Iterator
from typing import Any, Final

from headway._scan.reading.formats import DIALECTS
from headway._transcripts.interface import Row
from headway._transcripts.request_logs import Found, Reply
from headway._wire.fields import decoded, first_of, keyword, label, object_at, objects
from headway._wire.openai_chat import ROLES, role_of

_ID_KEYS: Final = ("id", "thread_id", "session_id", "conversation_id", "run_id", "instance_id", "task_id", "custom_id")
_DEEPEST: Final = 5


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if keyword(value.get("role")) in ROLES and not value.keys().isdisjoint(("content", "tool_calls", "parts")):
        return True
    return any(dialect.recognises(value) for dialect in DIALECTS)


def lists_in(holder: Row, id: str | None = None, depth: int = 0) -> Iterator[Found]:
    """Each conversation at or under this object. Nothing under a conversation is another."""
    id = _id_of(holder) or id
    if found := _exchange(holder, id) or _own_list(holder, id, depth):
        yield found
        return
    lists = {key: value for key, value in holder.items() if _is_message_list(value)}
    for key, value in lists.items():
        yield Found(objects(value, key), id if len(lists) == 1 else f"{id}/{key}" if id else key)
    if lists or depth == _DEEPEST:
        return
    for value in holder.values():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                # The items of a list are several conversations, which cannot share the id above them.
                for found in lists_in(inner, id if inner is value else None, depth + 1):
                    found.is_request |= "checkpoint" in holder or "parent_config" in holder  # LangGraph's history.
                    yield found
            elif _is_message_list(inner):
                yield Found(objects(inner, "messages"))


def reply_in(response: object) -> Reply | None:
    response = decoded(response)
    if isinstance(response, str):
        return _streamed(response)
    if not isinstance(response, dict):
        return None
    if isinstance(response.get("body"), dict | str):
        return reply_in(response["body"])
    choices = first_of(response, "choices", "candidates")
    chosen = choices[0] if isinstance(choices, list) and choices else response.get("output")  # The last is Bedrock's.
    if isinstance(chosen, dict) and is_message(message := first_of(chosen, "message", "content")):
        messages = [message]
    elif response.get("object") == "response" or _is_message_list(response.get("output")):
        messages = objects(response.get("output"), "output")
    elif is_message(response):
        messages = [response]
    else:
        return None
    return Reply(messages, first_of(response, "usage", "usageMetadata", "usage_metadata"), label(response.get("id")))


def _exchange(holder: Row, id: str | None) -> Found | None:
    """A logged request, with its response if that was logged too."""
    # After the usual names come those of Bedrock's invocation logs.
    request = decoded(holder.get("request") or object_at(holder, "input").get("inputBodyJson"))
    response = holder.get("response") or object_at(holder, "output").get("outputBodyJson")
    if not isinstance(request, dict):
        return None
    body = decoded(request.get("body", request))
    found = _own_list(body, id, 1) if isinstance(body, dict) else None
    if found:
        found.reply, found.is_request = reply_in(response) or found.reply, True
    return found


def _own_list(holder: Row, id: str | None, depth: int) -> Found | None:
    messages = decoded(first_of(holder, "messages", "contents"))
    if _is_message_list(messages) or (messages == [] and depth == 0 and "messages" in holder):
        messages, reply = objects(messages, "messages"), reply_in(holder.get("response"))
    elif "model" in holder and isinstance(holder.get("input"), str) and not holder.keys() & {"output", "messages"}:
        if depth == 0 and "tools" not in holder:
            return None
        messages, reply = [{"role": "user", "content": holder["input"]}], None
    elif _is_message_list(holder.get("input")):
        messages, reply = objects(holder["input"], "input"), reply_in(holder.get("response")) or reply_in(holder)
    else:
        return None
    is_body = id is None and not holder.keys().isdisjoint(("model", "modelId", "contents"))
    is_request = reply is not None or (is_body and _awaits_a_reply(messages))
    return Found(messages, id, reply or Reply(), is_request, label(holder.get("previous_response_id")))


def _awaits_a_reply(messages: list[Row]) -> bool:
    return bool(messages) and role_of(messages[-1]) != "assistant"


def _is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _id_of(holder: Row) -> str | None:
    id = label(first_of(holder, *_ID_KEYS))
    if id is None:  # Where LangGraph keeps it.
        places = (object_at(holder, "metadata"), object_at(object_at(holder, "config"), "configurable"))
        id = next(filter(None, (label(place.get("thread_id")) for place in places)), None)
    return id


def _streamed(body: str) -> Reply | None:
    """Of server-sent events, the usage. The messages come with the next request."""
    usage: Row = {}
    for line in body.split("\n"):
        event = decoded(line[5:]) if line.startswith("data:") and '"usage"' in line else None
        if isinstance(event, dict):
            if event.get("type") == "response.completed":
                return reply_in(event.get("response"))
            counts = object_at(object_at(event, "message") or event, "usage")
            usage.update((key, count) for key, count in counts.items() if count is not None)
    return Reply(usage=usage) if usage else None
