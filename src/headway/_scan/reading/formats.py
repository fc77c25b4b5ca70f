"""The formats that a scan knows."""

from typing import Final

from headway._hosts.claude_code import transcript as claude_code
from headway._hosts.codex import transcript as codex
from headway._hosts.gemini_cli import transcript as gemini_cli
from headway._hosts.openclaw import transcript as openclaw
from headway._hosts.opencode import transcript as opencode
from headway._transcripts import atif, langchain
from headway._transcripts.interface import Dialect, Format, Unrecognised
from headway._transcripts.otel import traces
from headway._wire import anthropic, openai_chat, openai_responses

FORMATS: Final[list[Format]] = [
    each.FORMAT for each in (atif, claude_code, codex, gemini_cli, openclaw, opencode, traces)
]
DIALECTS: Final[list[Dialect]] = [anthropic, langchain, openai_chat, openai_responses]
BY_NAME: Final[dict[str, Format | Dialect]] = {
    **{each.name: each for each in FORMATS},
    **{each.NAME: each for each in DIALECTS},
}


def format_names() -> list[str]:
    return sorted(BY_NAME)


def expected(forced: str | None) -> str:
    """For a message about input that is in some other format."""
    return f"the {forced} format" if forced else f"a known format ({', '.join(format_names())})"


def not_recognised(forced: str | None, cause: str | None = None) -> Unrecognised:
    return Unrecognised(f"not in {expected(forced)}" + (f"; {cause}" if cause else ""))
