"""Tells a live guard's words in a recorded result from the tool's own. A tool may print our mark too, as in a log."""

import re
from functools import lru_cache
from string import Formatter
from typing import Final

from headway._core.messages import MARK
from headway._core.policy import Wording

_AS_BUILT_IN: Final = Wording()
_REFUSAL: Final = "This call did not run[:,] "
_ADVICE: Final = (
    r"The turn is ended: |.*\. .*"
    r"(?:[Tt]ell the user what (?:blocks you|is done and what is left)|refused from try \d+|failure afresh)\.\s*$"
)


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
