"""Adds the guard's words to a result, and tells them from the tool's own. A tool may print our mark too."""

import re
from functools import lru_cache
from string import Formatter
from typing import Any, Final

from headway._core.messages import MARK
from headway._core.policy import Wording

_AS_BUILT_IN: Final = Wording()
_REFUSAL: Final = "This call did not run[:,] "
_ADVICE: Final = (
    r"The turn is ended: |.*\. .*"
    r"(?:[Tt]ell the user what (?:blocks you|is done and what is left)|refused from try \d+|failure afresh)\.\s*$"
)
_BEDROCK: Final = frozenset("text json image document video".split())
"""Its blocks have no type, but one of these keys."""
_TAKE_TEXT_BESIDE: Final = re.compile(
    r"(input_)?(text(-plain)?|image(_url)?|audio|video|file|document|resource(_link)?)"
)
"""The types of block. Providers reject text in a list of any other, such as `tool_reference` or `search_result`."""


def with_advice(content: Any, advice: str, text_type: str = "text") -> Any:
    """A result's content with advice at its end. What has no room for text comes back as the same object."""
    if content is None or isinstance(content, str):
        return f"{content or ''}\n\n{advice}"
    if not isinstance(content, list | tuple):
        return content
    if content and all(isinstance(block, dict) and len(block) == 1 and block.keys() <= _BEDROCK for block in content):
        return [*content, {"text": advice}]
    types = {_type_of(block) for block in content}
    if not all(map(_TAKE_TEXT_BESIDE.fullmatch, types)):
        return content
    is_responses = not types.isdisjoint(("input_text", "input_image", "input_file"))
    return [*content, {"type": "input_text" if is_responses else text_type, "text": advice}]


def _type_of(block: object) -> str:
    if isinstance(block, str):
        return "text"
    return str(block.get("type") if isinstance(block, dict) else getattr(block, "type", None))


def is_refusal(result: str, wording: Wording = _AS_BUILT_IN) -> bool:
    """Whether the result is our text for a call that did not run, perhaps behind a host's few words."""
    at = result.find(MARK, 0, 80)
    return at >= 0 and bool(_pattern(_REFUSAL, wording.refusal, wording.stop).match(result[at + len(MARK) :][:2000]))


def without_advice(result: str, wording: Wording = _AS_BUILT_IN) -> str:
    """A recorded result as the tool gave it. Advice is its last line."""
    at = result.rstrip().rfind("\n") + 1
    if at and result.startswith(MARK, at):
        advice = result[at + len(MARK) :][:2000]
        if _pattern(_ADVICE, wording.advice, wording.stop).match(advice):
            return result[: at - 1].removesuffix("\n")
    return result


@lru_cache(16)
def _pattern(built_in: str, *templates: str | None) -> re.Pattern[str]:
    return re.compile("|".join([built_in, *(_filled_in(template) for template in templates if template)]))


def _filled_in(template: str) -> str:
    """Matches the template's own words in order, whatever stands between them."""
    literals = (r"\s+".join(map(re.escape, literal.split())) for literal, *_ in Formatter().parse(template))
    return r"\s*" + "".join(f"(?>[\\s\\S]*?{words})" if at else words for at, words in enumerate(literals))
