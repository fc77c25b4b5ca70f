"""Text from a model, a tool or a file name, made fit to show."""

import json
import re
import unicodedata

from headway._core.canonical import text_bytes
from headway._wire.events import Called

# Persian, the Indic scripts and many emoji need joiners and marks of direction. Among ASCII they would only hide
# something. The flags of England, Scotland and Wales are spelled in invisible tags.
_NEEDED = (
    r"(?P<needed>(?<=[^\x00-\x9f])[\u200b-\u200f\u061c]|[\u200c-\u200f\u061c](?=[^\x00-\x9f])"
    r"|\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f)"
)
_NOT_PLAIN = re.compile(_NEEDED + r"|[^ -~]")
_NOT_PLAIN_OR_LAYOUT = re.compile(_NEEDED + r"|[^ -~\n\t]")
_UNSAFE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Controls, invisible formats, surrogates and line breaks.


def one_line(text: str, most: int | None = None) -> str:
    """Control characters, line breaks and direction overrides are spelled out, as in `\\x1b`."""
    if most is not None and len(text) > most:
        text = text[:most] + "..."
    return _NOT_PLAIN.sub(_spelled, text)


def block(text: str, most: int) -> str:
    """As `one_line`, but it keeps lines and tabs, and is cut in the middle: an output's end often holds its error."""
    if len(text) > most:
        head, tail = most * 2 // 3, most // 3
        text = f"{text[:head]}\n[... {len(text) - head - tail:,} characters left out ...]\n{text[-tail:]}"
    return _NOT_PLAIN_OR_LAYOUT.sub(_spelled, text.replace("\r\n", "\n"))


def arguments(called: Called) -> str:
    """A line for each argument, with text as it was typed rather than as JSON quotes it."""
    args = _parsed(called.args)
    if not isinstance(args, dict):
        return as_text(args)
    return "\n".join(f"{key}: {as_text(value)}" for key, value in args.items())


def headline(called: Called, most: int) -> str:
    """The tool and its arguments on one short line."""
    args = _parsed(called.args)
    if not isinstance(args, dict):
        shown = as_text(args)
    elif len(args) == 1:
        shown = as_text(*args.values())
    else:
        shown = " ".join(f"{key}={as_text(value)[:most]}" for key, value in args.items())
    return one_line(" ".join(f"{called.tool} {shown}"[: most * 4].split()), most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _parsed(args: object) -> object:
    """Unlike the core's decoder, the standard one takes a lone surrogate."""
    try:
        return json.loads(args) if isinstance(args, str) else args
    except (ValueError, RecursionError):
        return args


def as_text(value: object) -> str:
    return text_bytes(value).decode("utf-8", "replace")


def _spelled(match: re.Match[str]) -> str:
    if match["needed"] or unicodedata.category(match[0]) not in _UNSAFE_CATEGORIES:
        return match[0]
    return match[0].encode("unicode_escape").decode()
