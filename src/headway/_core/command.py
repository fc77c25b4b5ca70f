"""Read a shell command or a script: what it does, and whether it waits.

`shlex` would split a command more exactly, but takes several times as long as the rest of a check.
"""

import re
from enum import IntEnum
from typing import Final

from headway._core import lexicon


class Effect(IntEnum):
    """What a call does to the world. The values are stored."""

    IDLE = 0
    """An echo, a sleep, a to-do list written again."""
    NOTE = 1
    """A thought, or an entry in the agent's own task list."""
    LOOK = 2
    UNKNOWN = 3
    """It may have changed something."""
    ACT = 4
    """A click, or a sub-agent started. Its answer is only a receipt."""
    SEND = 5
    CHANGE = 6
    """A change that works or fails as a whole."""
    CHANGE_AND_RUN = 7
    """A change and then something else, whose failure says nothing about the change."""


_READ_CHARS: Final = 4000  # Of each end of a long command.
_BLOCKING_SECONDS: Final = 30.0  # For a command that waits by itself, and does not say how long.
_SECONDS_IN: Final = {"": 1, "m": 60, "h": 3600}
_HEREDOC_START: Final = re.compile(r"<<-? ?['\"]?(\w{1,40})['\"]?")
_QUOTED: Final = re.compile(r"""'[^']*+'|"[^"]*+\"""")
_PART: Final = re.compile(r"""(?:[^'";|&\n]++|'[^']*+'|"[^"]*+"|['"]|&(?<!&&)(?!&))++""")


def parts_of(command: str) -> list[str]:
    """The simple commands in it, each without wrappers such as `timeout 5` or `CI=1`."""
    if len(command) > 2 * _READ_CHARS:
        command = command[:_READ_CHARS] + command[-_READ_CHARS:]
    if "<<" in command:
        command = _without_heredocs(command)
    unwrap = lexicon.WRAPPERS.regex.sub
    parts = (unwrap("", part, 1).rstrip() for part in _PART.findall(command))
    return [part for part in parts if part and part[0] != "#"]


def effect_of(command: str, parts: list[str]) -> Effect:
    effects = set()
    for part in parts:
        if is_editor(part):  # The rest is the text to put in.
            return Effect.CHANGE
        part = _QUOTED.sub("Q", part)
        effect = _program_effect(part)
        effects.add(effect)
        if lexicon.WRITES.regex.search(part):
            effects.add(Effect.CHANGE)
    if Effect.UNKNOWN in effects or len(command) > 2 * _READ_CHARS:
        return Effect.CHANGE_AND_RUN if Effect.CHANGE in effects else _effect_of_unknown(command)
    if effects <= {Effect.IDLE} and all(part.startswith("cd ") for part in parts) and not command.startswith("#"):
        return Effect.UNKNOWN  # A new folder or variable, with nothing to use it, is meant for the next call.
    return max(effects, default=Effect.IDLE)


def effect_of_script(code: str) -> Effect:
    return Effect.IDLE if lexicon.IDLE_SCRIPT.regex.match(code) else _effect_of_unknown(code)


def is_editor(part: str) -> bool:
    return part.partition(" ")[0] in lexicon.EDITOR_PROGRAMS


def seconds_of(command: str, parts: list[str]) -> float | None:
    """How long it waits, or None if it does not."""
    seconds = None
    if "leep" in command or "imeout(" in command:
        for number, unit, milliseconds in lexicon.SLEEPS.regex.findall(command):
            seconds = (seconds or 0) + float(number or 0) * _SECONDS_IN[unit] + float(milliseconds or 0) / 1000
    loops = seconds is not None and any(part.startswith(lexicon.SHELL_LOOPS) for part in parts)
    if loops or any(lexicon.BLOCKS.regex.match(part) for part in parts if _may_block(part)):
        return max(seconds or 0, _BLOCKING_SECONDS)
    return seconds


def without_remarks(command: str) -> str:
    """Drop what does not make a command new: comments, and how long it sleeps."""
    if "#" in command and "<<" not in command:  # In a file being written, a comment is content.
        without_lines = re.sub(r"\n#[^\n]*+", "", "\n" + command)
        command = re.sub(r"""(?m) # [^\n'"#]*+$""", "", without_lines).strip() or command
    return re.sub(r"sleep [\d.]++", "sleep 1", command) if "sleep" in command else command


def _may_block(part: str) -> bool:
    """To `grep` or `echo`, "wait" is only a word."""
    return part.startswith(lexicon.MAY_BLOCK) or _program_effect(part) is Effect.UNKNOWN


def _effect_of_unknown(code: str) -> Effect:
    return Effect.CHANGE_AND_RUN if lexicon.SCRIPT_WRITES.regex.search(code) else Effect.UNKNOWN


def _program_effect(part: str) -> Effect:
    if part.startswith("git "):
        verb = lexicon.GIT_OPTIONS.regex.sub("git", part)[4:].partition(" ")[0]
        if verb in lexicon.GIT_LOOKS:
            return Effect.LOOK
        return Effect.CHANGE if verb in lexicon.GIT_CHANGES else Effect.UNKNOWN
    words = part.split(None, 3)
    program = words[0].rpartition("/")[2].lower()
    if program in lexicon.IDLE_PROGRAMS:
        return Effect.IDLE
    if program in lexicon.CHANGING_PROGRAMS:
        return Effect.CHANGE
    # Agents' own commands are named like `find_file`. A script with such a name could do anything.
    if (program.partition("_")[0] if words[0].isidentifier() else program) in lexicon.LOOKING_PROGRAMS:
        return Effect.LOOK
    return Effect.UNKNOWN if lexicon.SENDING_SUBCOMMANDS.isdisjoint(words[1:3]) else Effect.SEND


def _without_heredocs(command: str) -> str:
    kept, end = [], None
    for line in command.split("\n"):
        if end is None:
            kept.append(line)
            if "<<" in line and (start := _HEREDOC_START.search(line)):
                end = start[1]
        elif line.strip() == end:
            end = None
    return "\n".join(kept)
