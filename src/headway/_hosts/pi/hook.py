"""pi's calls and results as the guard should see them, for its extension and its transcripts alike."""

import re
from typing import Any, Final

from headway._core.messages import MARK
from headway._wire.fields import text_of

_SPILL_FILE: Final = re.compile(r"(?<=Full output: )[^\n\]]*")


def call(tool: str, args: Any) -> tuple[str, object]:
    return tool, args


def outcome(tool: str, result: dict[str, Any]) -> tuple[str, bool]:
    """The text, and whether it failed, from a message with `content` and `isError`. Advice is a block of its own."""
    content = result.get("content") or ""
    if isinstance(content, list) and text_of(content[-1:]).startswith(f"\n{MARK}"):
        content = content[:-1]
    return _SPILL_FILE.sub("a file", text_of(content)), bool(result.get("isError"))
