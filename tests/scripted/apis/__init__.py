"""A module for each provider's API, with `read(body)`, `whole(reply, body)` and `stream(reply, body)`."""

from uuid import uuid4


def new_id(prefix):
    return prefix + uuid4().hex


def text_of(content):
    """The text of a string, or of a list of content blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


def pieces(text, reply, size=50):
    """The text as it is streamed: in small pieces if the reply has a pace."""
    return [text[start : start + size] for start in range(0, len(text), size)] if reply.pace else [text]
