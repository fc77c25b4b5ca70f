"""Small values that every format has, read as loosely as real logs write them."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final
from unicodedata import normalize

from xxhash import xxh3_64_intdigest

from headway._core.canonical import canonical, text_bytes

Row = dict[str, Any]

_ENCODED_FILE: Final = re.compile(rb'[",][\w+/=-]{900}')
"""Base64, alone or in a data URL."""
_ATTACHMENTS: Final = frozenset("image image_url input_image file input_file document".split())
# Only Anthropic counts cached input apart from the rest, and only it uses these names for it.
_INPUT_COUNTS: Final = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def keyword(value: object) -> str:
    """A role or a type, however it is capitalised or padded. Empty for what is no text."""
    return _folded(value) if isinstance(value, str) and len(value) < 100 else ""


@lru_cache(256)
def _folded(text: str) -> str:
    return normalize("NFKC", text).strip(" \t\r\n.").lower()


def label(value: object) -> str | None:
    """An id as text, the same for 7, 7.0 and "7"."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) else None


def new_id(prefix: str) -> str:
    return prefix + os.urandom(16).hex()


def first_of(holder: Mapping[str, Any], *keys: str) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def object_at(holder: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def objects(value: object, what: str) -> list[dict[str, Any]]:
    """A list of JSON objects, which may be left out."""
    if not value:
        return []
    if isinstance(value, list) and set(map(type, value)) == {dict}:
        return value
    raise ValueError(f"{what} must be a list of objects")


def decoded(value: object) -> Any:
    """An object or a list that may have been stored as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def text_of(content: object) -> str:
    """A result or a message as text, whether it came as text, as a list of content blocks or as any other value."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(_block_text, content))
    return text_bytes(content).decode("utf-8", "replace")


def _block_text(block: object) -> str:
    if not isinstance(block, Mapping):
        return text_of(block) if isinstance(block, str) else canonical(block).decode("utf-8", "replace")
    if isinstance(text := block.get("text"), str) and (len(block) == 1 or keyword(block.get("type")).endswith("text")):
        return text
    content = canonical({key: value for key, value in block.items() if key != "cache_control"})
    if not _ENCODED_FILE.search(content):
        return content.decode("utf-8", "replace")
    # In letters, because a run of digits or of hex would be taken for noise.
    letters = str(xxh3_64_intdigest(content)).translate(str.maketrans("0123456789", "ghjkmnpqrs"))
    return f"[attachment {letters}]"


def attachments_in(content: object) -> str:
    """A line for each picture or file in a message."""
    blocks = (block for block in content if isinstance(block, Mapping)) if isinstance(content, list) else ()
    return "".join(f"\n{_block_text(block)}" for block in blocks if keyword(block.get("type")) in _ATTACHMENTS)


def words_in(content: object, key: str = "text") -> str:
    """What a message says, without its calls, pictures and the like. Blocks hold it under `key`."""
    if isinstance(content, list):
        return "".join(part[key] for part in content if isinstance(part, Mapping) and isinstance(part.get(key), str))
    return content if isinstance(content, str) and key == "text" else ""


def is_set(flag: object) -> bool:
    return keyword(flag) == "true" if isinstance(flag, str) else bool(flag)


def total(*counts: Any) -> int | None:
    """The sum of those that are counts, or None if none is."""
    known = []
    for count in counts:
        if type(count) is int:
            known.append(max(0, count))
        elif count is not None:
            with suppress(TypeError, ValueError, OverflowError):
                known.append(max(0, int(float(count))))
    return sum(known) if known else None


def tokens_in(usage: object) -> int | None:
    """All the input and output tokens of one response."""
    if not isinstance(usage, Mapping):
        return None
    return (
        total(usage.get("prompt_tokens"), usage.get("completion_tokens"))
        or total(*map(usage.get, _INPUT_COUNTS), usage.get("output_tokens"))
        or total(usage.get("total_tokens"))
    )
