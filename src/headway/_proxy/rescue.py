"""The last request of a stopped turn, which has no tools."""

import re
from collections.abc import Iterable
from typing import Final

from headway._core.messages import MARK
from headway._core.verdict import Verdict

_CALL_MARKUP: Final = re.compile(
    r"<\W*(?:tool[_▁]?call|function[_=]|invoke\b|python_tag)|\[TOOL_CALLS\]", re.IGNORECASE
)


def note(stop: Verdict, wants_summary: bool) -> str:
    ask = "Tell the user what you have found so far, and what blocks you." if wants_summary else "Reply with one word."
    return f"{MARK}The turn is ended: {stop.reason}. You can call no more tools. {ask}"


def is_an_answer(text: str, tools: Iterable[str]) -> bool:
    """A weak model that is given no tools writes its call out as text."""
    names = "|".join(map(re.escape, tools)) or r"\w+"
    written_out = rf"""["'](?:name|tool|function)["']\s*:\s*["'](?:{names})["']|\A\W*(?:\w+\n)?(?:{names})\s*[({{]"""
    return bool(text.strip()) and not _CALL_MARKUP.search(text) and not re.search(written_out, text)
