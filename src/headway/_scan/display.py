"""Text from a model, a tool or a file name, made fit to show."""

import re
import unicodedata

from headway._core.canonical import text_bytes
from headway._core.secrets import masked
from headway._wire.events import Called
from headway._wire.fields import decoded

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
    """A line for each argument, with text as it was typed rather than as JSON quotes it. Secrets are masked."""
    return "\n".join(f"{name}: {text}" if name else text for name, text in _shown(called).items())


def headline(called: Called, most: int) -> str:
    """The tool and its arguments on one short line. Secrets are masked."""
    args = _shown(called, most * 4)
    words = args.values() if len(args) == 1 else (f"{name}={text[:most]}" for name, text in args.items())
    return one_line(" ".join(" ".join([called.tool, *words])[: most * 4].split()), most)


def _shown(called: Called, most: int | None = None) -> dict[str, str]:
    args, shown = decoded(called.args), {}
    for name, value in args.items() if isinstance(args, dict) else [("", args)]:
        text, label = as_text(value), f'"{name}":'
        is_named_a_secret = masked(f'{label}"{text[:100]}"').removeprefix(label).lstrip('"').startswith("***")
        shown[name] = "***" if is_named_a_secret else masked(text, most)
    return shown


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else text_bytes(value).decode("utf-8", "replace")


def _spelled(match: re.Match[str]) -> str:
    if match["needed"] or unicodedata.category(match[0]) not in _UNSAFE_CATEGORIES:
        return match[0]
    return match[0].encode("unicode_escape").decode()
