"""opencode's calls and results as the guard should see them, for its plugin and its transcripts alike."""

import os
import re
from pathlib import Path
from typing import Any, Final

from headway._wire.fields import text_of
from headway._wire.marks import without_advice

_INVALID: Final = "invalid"
"""opencode hands an unknown tool, or arguments that are not JSON, to a tool of this name."""
_SPILL_FILE: Final = re.compile(r"(?<=Full output saved to: ).*")
_SUBAGENT_ID: Final = re.compile(r"\bses_\w+")
_SHELL_ID: Final = re.compile(r"\bsh_[0-9a-f]{12}\w{14}\b")
"""opencode 2 names each command that it moves to the background, and each file of spilled output."""
_EXIT_LINE: Final = re.compile(r"Exited with code [1-9]\d*\Z")


def call(tool: str, args: Any) -> tuple[str, object]:
    if tool == _INVALID and isinstance(args, dict) and isinstance(args.get("tool"), str):
        return args["tool"], {"invalid": args.get("error")}
    return tool, args


def outcome(tool: str, state: dict[str, Any]) -> tuple[str, bool]:
    """The text, and whether it failed, from a tool part's state in either version, or from version 1's after-hook."""
    if state.get("status") == "error":
        error = state.get("error")
        text, attached, failed = error.get("message") if isinstance(error, dict) else error, [], True
    elif "output" in state:
        text, attached = state["output"], [each.get("url") for each in state.get("attachments") or ()]
        failed = tool == _INVALID or (tool == "bash" and bool((state.get("metadata") or {}).get("exit")))
    else:
        text, attached = _flattened(state.get("content") or [])
        failed = tool == "shell" and bool(_EXIT_LINE.search(text[-30:]))
    text = _SPILL_FILE.sub("a file", without_advice(text_of(text)))
    if tool == "shell":
        text = _SHELL_ID.sub("shell", text)
    elif tool in ("task", "subagent"):
        text = _SUBAGENT_ID.sub("a session", text, count=1)
    return text_of([{"text": text}, *({"url": url} for url in attached)]), failed


def xdg_folder(variable: str, *in_home: str) -> Path:
    """opencode follows the XDG layout on every system."""
    return Path(os.environ.get(variable) or Path.home().joinpath(*in_home), "opencode")


def _flattened(content: list[dict[str, Any]]) -> tuple[str, list[str]]:
    """The text and attachments of a list of blocks, as opencode 1 stores an MCP tool's result."""
    texts, urls = [], []
    for block in content:
        item = block.get("resource") or block
        if "text" in item:
            texts.append(item["text"])
        if data := item.get("data") or item.get("blob"):
            urls.append(f"data:{item.get('mimeType')};base64,{data}")
        elif item.get("type") == "file":
            urls.append(item["uri"])
    return "\n\n".join(texts), urls
