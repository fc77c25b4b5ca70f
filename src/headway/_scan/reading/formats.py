"""The formats that a scan knows."""

from typing import Final

from headway._hosts.claude_code import transcript as claude_code
from headway._hosts.cline import tasks as cline_tasks
from headway._hosts.cline import transcript as cline
from headway._hosts.codex import transcript as codex
from headway._hosts.copilot_cli import transcript as copilot_cli
from headway._hosts.gemini_cli import transcript as gemini_cli
from headway._hosts.openclaw import transcript as openclaw
from headway._hosts.opencode import transcript as opencode
from headway._hosts.pi import transcript as pi
from headway._transcripts import adk, atif, langchain, pydantic_ai, strands
from headway._transcripts.interface import Format, Unrecognised
from headway._transcripts.otel import traces
from headway._wire import ollama, openai_chat
from headway._wire.histories import READERS, Reader

FORMATS: Final[list[Format]] = [
    each.FORMAT
    for each in (adk, atif, claude_code, cline, codex, copilot_cli, gemini_cli, openclaw, opencode, pi, strands, traces)
]
DIALECTS: Final[list[Reader]] = list(
    dict.fromkeys([langchain, ollama, openai_chat, cline_tasks, *READERS, pydantic_ai])
)
"""The first that recognises any message of a list reads it, so Ollama and Cline precede the APIs they build on."""


def format_names() -> list[str]:
    return sorted({each.name for each in FORMATS} | {each.NAME for each in DIALECTS})


def not_recognised(forced: str | None, cause: str | None = None) -> Unrecognised:
    expected = f"the {forced} format" if forced else f"a known format ({', '.join(format_names())})"
    return Unrecognised(f"not in {expected}" + (f"; {cause}" if cause else ""))
