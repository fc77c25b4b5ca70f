"""What a shell command or a script does, as far as its words tell."""

import re
from enum import IntEnum
from typing import Final


class Effect(IntEnum):
    """What a call does to the world. The values are stored."""

    IDLE = 0
    LOOK = 1
    ACT = 2
    """Unknown: it may have changed something."""
    SEND = 3
    CHANGE = 4
    """A change that either works or fails as a whole."""
    CHANGE_AND_RUN = 5
    """A change and then something else, whose failure says nothing about the change."""


_GIT_LOOKS = "status log diff show grep blame ls-files rev-parse"
_GIT_CHANGES = "add am apply checkout cherry-pick clean commit merge mv pull rebase reset restore rm stash switch"
_PROGRAMS: Final = {
    program: effect
    for effect, programs in {
        Effect.IDLE: "echo printf true : date sleep start-sleep wait pwd whoami cd clear do done then fi".split(),
        Effect.LOOK: [
            *"cat head tail less nl ls tree find fd grep egrep rg sed awk wc sort uniq cut tr diff stat".split(),
            *"file which du df ps pgrep jq xxd od strings view open search scroll goto".split(),
            *(f"git {verb}" for verb in _GIT_LOOKS.split()),
        ],
        Effect.CHANGE: [
            *"mv cp rm rmdir mkdir touch ln chmod chown tee patch".split(),
            *(f"git {verb}" for verb in _GIT_CHANGES.split()),
        ],
    }.items()
    for program in programs
}
_EDITOR_COMMANDS: Final = frozenset({"edit", "create", "insert", "append", "str_replace", "apply_patch"})
_SENDING_VERBS: Final = frozenset({"create", "comment", "send", "post", "publish"})
_READ_CHARS: Final = 4000  # Of each end of a long command.

_HEREDOC_START = r"<<-? ?['\"]?(\w{1,40})['\"]?"
_QUOTED = r"""'[^']*+'|"[^"]*+\""""
# Each begins with a literal, which `re` can skip ahead to. Joined as alternatives, they are many times slower.
_WRITES = (
    r">(?<![-=>]>)>?+ ?+(?![&=]|/dev/)",
    r"sed(?<!\wsed) (?:-\w{1,8} ){0,3}-\w{0,3}i",
    r"perl (?:-\w{1,8} ){0,3}-\w{0,3}i",
    r"install\b",
    r"-delete\b",
)
_SETS_THE_SCENE = r"cd |\S{1,100}="
_SCRIPT_WRITES = r"\.write(?:_text|_bytes|lines|File\w{0,4})?\(|, ?(?:mode=)?\\?['\"][wa]b?\\?['\"]"


def effect_of(command: str) -> Effect:
    command = command.strip()
    if len(command) > 2 * _READ_CHARS:
        return max(Effect.ACT, effect_of(command[:_READ_CHARS] + command[-_READ_CHARS:]))
    if command.split(None, 1)[0] in _EDITOR_COMMANDS:
        return Effect.CHANGE
    bare = re.sub(_QUOTED, "Q", _without_heredocs(command))
    effects = {_program_effect(part.split()) for part in re.split(r"&&|[;|\n]", bare)}
    changes = Effect.CHANGE in effects or any(re.search(sign, bare) for sign in _WRITES)
    if Effect.ACT in effects:
        return Effect.CHANGE_AND_RUN if changes or re.search(_SCRIPT_WRITES, command) else Effect.ACT
    if changes:
        return Effect.CHANGE
    # With nothing to use it, a new folder or value is meant for the next call, in a shell or a REPL that lasts.
    return Effect.ACT if effects == {Effect.IDLE} and re.match(_SETS_THE_SCENE, bare) else max(effects)


def sleeps(command: str) -> bool:
    return "leep" in command and re.search(r"\b[Ss]leep[ (](?:-\w{1,12} )?[\d$]", command) is not None


def without_remarks(command: str) -> str:
    """Drop what does not make a command new: comments, and how long it sleeps."""
    if "#" in command and "<<" not in command:  # In a file being written, a comment is content.
        without_lines = re.sub(r"\n#[^\n]*+", "", "\n" + command)
        command = re.sub(r"""(?m) # [^\n'"#]*+$""", "", without_lines).strip() or command
    return re.sub(r"sleep [\d.]++", "sleep 1", command) if "sleep" in command else command


def _program_effect(words: list[str]) -> Effect:
    words = [word for word in words if "=" not in word and word not in ("sudo", "xargs")]
    if not words or words[0].startswith("#"):
        return Effect.IDLE
    program = " ".join(words[:2]) if words[0] == "git" else words[0].rpartition("/")[2].lower()
    unknown = Effect.ACT if _SENDING_VERBS.isdisjoint(words[1:3]) else Effect.SEND
    return _PROGRAMS.get(program.partition("_")[0], unknown)  # Agents' own commands: find_file, search_dir.


def _without_heredocs(command: str) -> str:
    kept, end = [], None
    for line in command.split("\n"):
        if end is None:
            kept.append(line)
            if "<<" in line and (start := re.search(_HEREDOC_START, line)):
                end = start[1]
        elif line.strip() == end:
            end = None
    return "\n".join(kept)
