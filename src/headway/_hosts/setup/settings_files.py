"""A host's JSON settings, read and written back."""

import json
import re
from pathlib import Path
from typing import Any

from headway._hosts.setup.interface import SetupError


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def read_settings(path: Path, *, comments: bool = False) -> dict[str, Any]:
    """A missing or empty file has no settings. Allow `comments` only to look: writing back would lose them."""
    text = read_text(path) or ""
    if comments:
        text = re.sub(r'("(?:[^"\\]|\\.)*+")|//.*|/\*[\s\S]*?\*/', r"\1", text)
    try:
        settings = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not plain JSON: {error}") from None
    if not isinstance(settings, dict):
        raise SetupError(f"{path}: expected a JSON object")
    return settings


def settings_text(path: Path, settings: dict[str, Any]) -> str | None:
    """The file's text with these settings, in its own indentation and line ends. Unchanged settings change nothing."""
    old = read_text(path)
    if settings == read_settings(path):
        return old
    indent = re.search(r"^[ \t]+", old or "", re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n") if "\r\n" in (old or "") else text
