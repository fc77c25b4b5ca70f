"""Is it a new call? A call's identity is its tool and its arguments, less the ones that are only remarks."""

import re
from collections.abc import Mapping
from typing import Any, Final

import msgspec
from xxhash import xxh3_64_intdigest

from headway._core import effects, shell
from headway._core.canonical import canonical, text_bytes
from headway._core.effects import Nature
from headway._core.profile import ToolProfile
from headway._core.shell import Effect

HELD_BYTES: Final = 4096
"""Arguments up to this size are kept in memory, to be examined only if a rule comes to need them."""

_REMARKS: Final = frozenset(
    "description explanation justification rationale reason reasoning thought thoughts task_progress purpose".split()
)
_SUBJECT_KEYS: Final = frozenset({"path", "file_path", "filePath", "target_file", *effects.COMMAND_KEYS})
_TEXT: Final = (str, bytes)
_decode: Final = msgspec.json.Decoder().decode


class Call(msgspec.Struct, gc=False):
    """A call as the host gave it, made ready to compare. It is never stored."""

    profile: ToolProfile
    key: int
    identity: bytes
    args: object


def prepare(profile: ToolProfile, args: Any) -> Call:
    if type(args) is not dict:
        args = _parsed(args)
        if type(args) is not dict:
            identity = text_bytes(args)
            return Call(profile, xxh3_64_intdigest(identity, profile.seed), identity, args)
    kept = args
    if profile.ignored_args:
        kept = {key: value for key, value in args.items() if key not in profile.ignored_args}
    if profile.skips_remarks:
        kept = _without_remarks(profile, kept)
    identity = canonical(kept)
    return Call(profile, xxh3_64_intdigest(identity, profile.seed), identity, args)


def nature_of(profile: ToolProfile, identity: bytes) -> Nature:
    if profile.declared:
        return profile.nature
    return effects.of_call(profile.name, profile.nature, _parsed(identity))


def sketch_of(identity: bytes) -> int:
    """The words of the arguments' values as a 63-bit set, to tell whether calls resemble each other."""
    words = re.findall(rb'(?<![a-z_])[a-z_]{2,}+(?!":)', identity[:300].replace(b"\\n", b" ").lower())
    return sum({1 << xxh3_64_intdigest(word) % 63 for word in words[:12]})


def _parsed(args: object) -> object:
    if not isinstance(args, _TEXT):
        return {} if args is None else dict(args) if isinstance(args, Mapping) else args
    try:
        return _decode(args) if args else {}
    except (ValueError, RecursionError):  # Invalid JSON is a call too.
        return args


def _without_remarks(profile: ToolProfile, args: dict[Any, Any]) -> dict[Any, Any]:
    if not _REMARKS.isdisjoint(args) and _only_remarks(profile, args):
        # With nothing else, the description is the subject, as for a picture to draw.
        args = {key: value for key, value in args.items() if key not in _REMARKS} or args
    if profile.nature.waiting >= effects.WAITING or args.get("action") == "poll":  # A longer wait is no new call.
        args = {key: 0 if key in effects.DURATION_KEYS else value for key, value in args.items()}
    key = "command" if "command" in args else "cmd"
    command = args.get(key)
    if type(command) is str and ("#" in command or "sleep" in command):
        args = {**args, key: shell.without_remarks(command)}
    return args


def _only_remarks(profile: ToolProfile, args: dict[Any, Any]) -> bool:
    """To a tool that files a ticket or books a meeting, a description is content."""
    if not _SUBJECT_KEYS.isdisjoint(args):
        return True
    nature = profile.nature if profile.declared else effects.of_call(profile.name, profile.nature, args)
    return nature.effect < Effect.SEND
