"""A host's JSON settings, read and edited in place, so that their comments and layout stay."""

import json
import re
from pathlib import Path
from typing import Any, Final, NamedTuple

from headway._hosts.setup.interface import SetupError

_STRING: Final = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT: Final = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMA: Final = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_NOT_PUNCTUATION: Final = re.compile(r"[^\s,:]")


def read_text(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        if path.exists() and not path.is_file():  # A FIFO or a device would never end.
            raise SetupError(f"{path}: not a regular file")
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def read_settings(path: Path, *, comments: bool = False, trailing_commas: bool = False) -> dict[str, Any]:
    """A missing or empty file has no settings. Allow only what the host does: it ignores a file that it cannot read."""
    text = read_text(path) or ""
    if not comments and _blanked(_COMMENT, text) != text:
        raise SetupError(f"{path}: not plain JSON: it has a comment, and its program reads no file that has one")
    text = plain_json(text) if trailing_commas else _blanked(_COMMENT, text)
    try:
        settings = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not plain JSON: {error}") from None
    if not isinstance(settings, dict):
        raise SetupError(f"{path}: expected a JSON object")
    return settings


def settings_text(path: Path, settings: dict[str, Any]) -> str | None:
    """The file's text with these settings. None if that leaves nothing worth a file."""
    text, old = read_text(path), read_settings(path, comments=True, trailing_commas=True)
    if settings == old:
        return text
    edited = _Text(text or "")
    edited.change(edited.root, old, settings)
    if json.loads(plain_json(edited.text)) != settings:
        raise SetupError(f"{path}: a key is in it twice; remove one")
    return None if "".join(edited.text.split()) == "{}" and not path.is_symlink() else edited.text


def plain_json(text: str) -> str:
    """With spaces for its comments and trailing commas, so that all else keeps its position."""
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"\S", " ", found[0]) if found[1] else found[0], text)


class _Member(NamedTuple):
    """Where a member of an object or an array stands."""

    key: str | None
    start: int
    value: int
    end: int


class _Text:
    """A value is named by the position at which it starts. No edit inside it moves that."""

    def __init__(self, text: str) -> None:
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        if not plain_json(text).strip():
            text = (text.strip() and text.strip() + self._line_end) + "{}" + self._line_end
        indent = re.search(r'(?m)^([ \t]+)"', text)
        self.text, self.root, self._indent = text, plain_json(text).index("{"), indent[1] if indent else "  "

    def change(self, at: int, old: Any, new: Any) -> None:
        if isinstance(old, dict) and isinstance(new, dict):
            for key in (key for key in old if key not in new or old[key] != new[key]):
                index = max(index for index, member in enumerate(self._members(at)[0]) if member.key == key)
                if key in new:
                    self.change(self._members(at)[0][index].value, old[key], new[key])
                else:
                    self._remove(at, index)
            for key in (key for key in new if key not in old):
                self._append(at, f"{json.dumps(key, ensure_ascii=False)}: ", new[key])
        elif isinstance(old, list) and isinstance(new, list):
            old = list(old)
            while len(old) > len(new):
                index = next((index for index, item in enumerate(new) if item != old[index]), len(new))
                self._remove(at, index)
                del old[index]
            for index, item in enumerate(new):
                if index >= len(old):
                    self._append(at, "", item)
                elif item != old[index]:
                    self.change(self._members(at)[0][index].value, old[index], item)
        else:
            _, end = json.JSONDecoder().raw_decode(plain_json(self.text), at)
            self._put(at, end, json.dumps(new, ensure_ascii=False) + self._comments(at, end))

    def _members(self, at: int) -> tuple[list[_Member], int]:
        """And where the closing bracket is."""
        plain, read, members = plain_json(self.text), json.JSONDecoder().raw_decode, []

        def next_from(position: int) -> int:
            return next(_NOT_PUNCTUATION.finditer(plain, position)).start()

        start = next_from(at + 1)
        while plain[start] not in "]}":
            key, after_key = read(plain, start) if plain[at] == "{" else (None, start)
            value = next_from(after_key)
            members.append(_Member(key, start, value, read(plain, value)[1]))
            start = next_from(members[-1].end)
        return members, start

    def _append(self, at: int, label: str, value: object) -> None:
        members, close = self._members(at)
        last, on_one_line = len(self.text[:close].rstrip()), "\n" not in self.text[at:close]
        if members and on_one_line:
            added = f" {label}{json.dumps(value, ensure_ascii=False)}"
        else:
            margin = self._line_end + self._margin(at)
            lines = f"\n{label}{json.dumps(value, indent=self._indent, ensure_ascii=False)}"
            added = lines.replace("\n", margin + self._indent) + margin * on_one_line
        trailing = bool(members) and self._comma(members[-1].end, close) is not None
        self._put(last, last, added + "," * trailing)
        if members and not trailing:
            self._put(members[-1].end, members[-1].end, ",")

    def _remove(self, at: int, index: int) -> None:
        members, close = self._members(at)
        _, start, _, end = members[index]
        comma = self._comma(end, close)
        if comma is not None:
            self._put(comma, comma + 1, "")
        comments = self._comments(start, end)
        # What follows on its line must not be pulled up into a comment on the line before.
        alone = "\n" not in self.text[at:start] or not self.text[end:].partition("\n")[0].strip()
        self._put(len(self.text[:start].rstrip()) if alone and not comments else start, end, comments)
        if comma is None and index and (comma := self._comma(members[index - 1].end, start)) is not None:
            self._put(comma, comma + 1, "")
        if not self.text[at + 1 : (close := self._members(at)[1])].strip():
            self._put(at + 1, close, "")

    def _comments(self, start: int, end: int) -> str:
        """Those in a part that is about to go."""
        margin = self._line_end + self._margin(start)
        return "".join(comment + margin for comment in _COMMENT.findall(self.text, start, end) if comment)

    def _comma(self, start: int, end: int) -> int | None:
        found = _blanked(_COMMENT, self.text).find(",", start, end)
        return found if found >= 0 else None

    def _margin(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip())]

    def _put(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
