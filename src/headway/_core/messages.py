"""What the model is told."""

from typing import Final, Literal

from headway._core.canonical import text_bytes
from headway._core.settings import Wording

MARK: Final = "[headway] "
"""Opens every message, however it is reworded, so that a replay can tell our words from a tool's."""
_BEFORE_ADVICE: Final = "\n\n" + MARK
NOT_KEPT: Final = "(not kept)"
_QUOTED_BYTES: Final = 300

_WAYS_OUT = "change the arguments, use another tool, wait deliberately, or tell the user what blocks you"
_TEMPLATES: Final = {
    "advice": "{reason}. Repeating it will be refused. If you need something else, " + _WAYS_OUT + ".",
    "refusal": "This call did not run: {reason}.\nArguments: {args}\nThe answer you already have: {answer}\n"
    "To go on, " + _WAYS_OUT + ".",
    "stop": "This call did not run, and the turn is ended: {reason}.\nArguments: {args}\n"
    "The answer you already have: {answer}\nIn the next turn, " + _WAYS_OUT + ".",
}
_STOP_AFTER_RUNNING: Final = "The turn is ended: {reason}. In the next turn, " + _WAYS_OUT + "."
_AFTER_STOP: Final = "This call did not run, because the turn is ended: {reason}."


def clipped(value: object) -> str:
    text = text_bytes(value)
    if len(text) > _QUOTED_BYTES:  # The end of an output often holds its error.
        text = text[: _QUOTED_BYTES * 2 // 3] + b" [...] " + text[-_QUOTED_BYTES // 3 :]
    return text.decode("utf-8", "replace").strip() or "(empty)"


def render(wording: Wording, kind: Literal["advice", "refusal", "stop"], *, ran: bool, **fields: object) -> str:
    template = getattr(wording, kind) or (_STOP_AFTER_RUNNING if kind == "stop" and ran else _TEMPLATES[kind])
    text = template.format(**fields)
    return MARK + (" ".join(text.split()) if ran else text)  # One line, which `without_advice` can find.


def after_stop(reason: str | None) -> str:
    return MARK + _AFTER_STOP.format(reason=reason)


def is_ours(result: str) -> bool:
    """Whether a recorded result is one of our messages, perhaps behind a host's few words."""
    return result.find(MARK, 0, 80) >= 0


def without_advice(result: str) -> str:
    """A recorded result as the tool gave it."""
    before_last_line = result.rstrip().rfind("\n") - 1
    advised = before_last_line >= 0 and result.startswith(_BEFORE_ADVICE, before_last_line)
    return result[:before_last_line] if advised else result
