"""Did a call change something, and is it waiting? Read from the tool's name and the arguments."""

import re
from typing import Final

from msgspec import Struct

from headway._core import shell
from headway._core.shell import Effect

# Stored as plain integers, like `Effect`.
NOT_WAITING: Final = 0
MAYBE_WAITING: Final = 1
WAITING: Final = 2
KNOWN_POLL: Final = 3
"""Declared by the user, or one of the few calls that OpenClaw knows as polls."""

COMMAND_KEYS: Final = ("command", "cmd", "code", "script", "chars", "keystrokes")
ACTION_KEYS: Final = ("action", "operation", "op", "method")


class Nature(Struct, frozen=True, array_like=True, gc=False):
    effect: Effect
    waiting: int = NOT_WAITING
    moves: bool = False
    """It moves on from where the last one left off, as a scroll does."""
    replaces: bool = False
    """It swaps a given old text for a new one."""
    gauges: bool = False
    """A bare number from it measures something, as from `wc` or `du`."""


DECLARED: Final = {
    "read": Nature(Effect.LOOK),
    "change": Nature(Effect.CHANGE),
    "send": Nature(Effect.SEND),
    "poll": Nature(Effect.LOOK, KNOWN_POLL),
    "wait": Nature(Effect.IDLE, WAITING),
}

_VERBS: Final = {
    verb: effect
    for effect, verbs in {
        Effect.IDLE: "think todo todowrite todos noop echo sleep pause delay",
        Effect.LOOK: "read view get list ls cat search find grep glob fetch show lookup describe inspect "
        "snapshot screenshot extract check count status poll wait await watch monitor output log logs",
        Effect.CHANGE: "write edit multiedit create update delete remove replace insert append patch apply "
        "set add move rename copy save upload install commit merge put modify archive mark assign close",
        Effect.SEND: "send reply post notify broadcast publish forward",
    }.items()
    for verb in verbs.split()
}
_NOTE_TAKING: Final = ("update plan", "write todos", "update todos", "update todo list")
_WAIT_WORDS: Final = frozenset({"poll", "wait", "await", "watch", "monitor", "output", "sleep", "pause", "delay"})
_MOVE_WORDS: Final = frozenset({"scroll", "swipe", "next", "press", "key"})
_JOB_WORDS: Final = frozenset({"job", "task", "process", "build", "run", "deployment", "pipeline", "agent"})
DURATION_KEYS: Final = frozenset("seconds secs ms milliseconds time duration timeout timeout_ms timeoutMs".split())


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name[:200]).lower())


def of_name(name: str) -> Nature:
    words = _words(name)
    if words == ["command", "status"]:
        return DECLARED["poll"]
    if " ".join(words).endswith(_NOTE_TAKING):
        return Nature(Effect.IDLE)
    if "stdin" in words:  # What is typed decides, not the verb.
        return Nature(Effect.ACT)
    effect = next((_VERBS[word] for word in words if word in _VERBS), Effect.ACT)
    if effect > Effect.LOOK:
        return Nature(effect, moves=not _MOVE_WORDS.isdisjoint(words))
    if not _WAIT_WORDS.isdisjoint(words) or ("status" in words and not _JOB_WORDS.isdisjoint(words)):
        return Nature(effect, WAITING)
    return Nature(effect, MAYBE_WAITING if "status" in words else NOT_WAITING, gauges="count" in words)


def of_call(tool: str, named: Nature, args: object) -> Nature:
    """Refine what the name says by a command or an action among the arguments."""
    if not isinstance(args, dict):
        return named
    if named.effect == Effect.CHANGE and any(str(key).startswith("old") for key in args):
        return Nature(Effect.CHANGE, replaces=True)
    for key in ACTION_KEYS:
        if isinstance(action := args.get(key), str):
            if tool == "process" and action in ("poll", "log"):
                return DECLARED["poll"]
            if tool == "message" and action in ("poll", "sticker", "upload-file"):
                return DECLARED["send"]
            if (acted := of_name(action)) != Nature(Effect.ACT):
                return acted
    for key in COMMAND_KEYS:
        command = args.get(key)
        if isinstance(command, list) and all(isinstance(word, str) for word in command):
            command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else " ".join(command)
        if not isinstance(command, str):
            continue
        if not command.strip():  # Empty input is how a terminal is polled.
            return Nature(Effect.LOOK, WAITING)
        if named.effect != Effect.ACT and command.isidentifier():  # An editor's "view" or "create".
            acted = of_name(command)
            return named if acted.effect == Effect.ACT else acted
        if named.effect == Effect.ACT:
            effect = shell.effect_of(command)
            waiting = WAITING if effect <= Effect.ACT and shell.sleeps(command) else NOT_WAITING
            return Nature(effect, waiting, gauges=effect == Effect.LOOK)
    if named.waiting == WAITING and args and DURATION_KEYS.issuperset(args):
        return DECLARED["wait"]
    return named
