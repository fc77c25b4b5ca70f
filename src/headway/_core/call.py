"""Read a call: which call it is, what it does, and whether it waits.

What the user declared wins, then the tool's own hints, then the arguments, and last the name.
"""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final, NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core import command as shell
from headway._core import lexicon
from headway._core.aim import LONGEST_BYTES, Aim, leaves, of_arguments, of_command, plain_values, stripped
from headway._core.canonical import OPAQUE, canonical, text_bytes
from headway._core.command import Effect
from headway._core.lazy import lazy

_PAGING_BYTES: Final = 300  # A call that only asks for a page is short.
_WORDS_KEPT: Final = 32
_LONGEST_NAME: Final = 200
_REMARKS: Final = lexicon.REMARK_KEYS
_TEXT: Final = (str, bytes)
_DIGITS: Final = b"0123456789"
_decode: Final = msgspec.json.Decoder().decode


class Waits(IntEnum):
    """The values are stored."""

    NO = 0
    MAYBE = 1
    """It asks for a status, and may be a poll."""
    YES = 2
    KNOWN_POLL = 3
    """Declared by the user, or one of the few calls that OpenClaw knows as polls."""


class Call(Struct, frozen=True, omit_defaults=True, gc=False):
    """The facts of a call, as they are stored."""

    key: int
    """A digest of the tool and its arguments, less remarks."""
    effect: Effect
    remark: int = 0
    """A digest of any prose beside a command that is only supposed to be a remark."""
    spelling: int = 0
    """A digest of the arguments as they were given, if the key leaves any of them out."""
    waits: Waits = Waits.NO
    seconds: float = 0
    """How long it waits."""
    blocks: bool = False
    """The wait is in the command, so it took place even if the command then failed."""
    moves_on: bool = False
    """Each go starts where the last one ended, as with a scroll or a pop."""
    times: bool = False
    """It asks how long something takes, so a duration is no noise."""
    counts: bool = False
    """A bare number from it measures something."""
    edits: bool = False
    """It puts a given text into a file."""
    writes: bool = False
    """It is a command that changes files."""
    replaces: bool = False
    """It swaps an old text for a new one, so it can only work again once it has been undone."""
    points: bool = False
    """It clicks on something."""
    runs_code: bool = False
    """It runs a command or a script."""
    shows_text: bool = False
    """It shows a file or a log, so an error in its answer may be only quoted."""
    size: int = 0
    """Of its arguments, in bytes."""
    shape: int = 0
    """A digest of the call without what may move and mean nothing, such as a page number."""
    kin: int = 0
    """Calls with one aim agree in this digest, which is quicker to make."""
    aim: Aim | None = None
    """None for a call that cannot be a variation of another, such as an edit."""
    family: int = 0
    """A digest of the tool and the program that it runs."""
    words: bytes = b""
    """Two bytes of digest for each of the first words of its arguments."""


class Role(NamedTuple):
    effect: Effect
    waits: Waits = Waits.NO


DECLARED: Final = {
    "read": Role(Effect.LOOK),
    "change": Role(Effect.CHANGE),
    "send": Role(Effect.SEND),
    "poll": Role(Effect.LOOK, Waits.KNOWN_POLL),
    "wait": Role(Effect.IDLE, Waits.YES),
}


class Tool(Struct, frozen=True):
    """What the reader is told about a tool."""

    name: str
    seed: int
    """Makes the digests of its calls differ from any other tool's."""
    role: Role
    declared: bool
    ignored_args: frozenset[str]
    skips_remarks: bool
    polls: bool
    idles: bool
    is_shell: bool
    asks_a_person: bool
    words: frozenset[str]
    """Of its own name."""


def describe(name: str, kind: str | None, ignored_args: tuple[str, ...], *, skips_remarks: bool) -> Tool:
    role, words = DECLARED[kind] if kind else role_of(name), _words_in_name(own_name(name))
    return Tool(
        name=name,
        seed=xxh3_64_intdigest(text_bytes(name)),
        role=role,
        declared=kind is not None,
        ignored_args=frozenset(ignored_args),
        skips_remarks=skips_remarks,
        polls=role.waits >= Waits.YES,
        idles=role.effect <= Effect.NOTE,
        is_shell=not lexicon.SHELLS.isdisjoint(words),
        asks_a_person=kind is None and _asks_a_person(name),
        words=words,
    )


class CallReader:
    """Has the fields of `Call`, worked out when first asked for."""

    __slots__ = ("__dict__", "family", "key", "opaque", "text", "tool")  # Slots are quicker to read.
    remark = spelling = 0
    _read_only: object = None
    _path: object = None

    def __init__(self, tool: Tool, args: Any, hints: Mapping[str, object] | None = None) -> None:
        self.tool = tool
        if hints:
            self._read_only = hints.get("readOnlyHint")
        family, given = b"", args
        if type(args) is not dict:
            self.text = identity = text_bytes(args)
        else:
            if tool.ignored_args:
                args = {key: value for key, value in args.items() if key not in tool.ignored_args}
            key = "command" if "command" in args else "cmd"
            command = args.get(key)
            self._path = args.get("path") or args.get("file_path")
            if type(command) is str:
                self.command = command
                family = command[:200].rpartition("&& ")[2].partition(" ")[0].encode("utf-8", "replace")
            elif args.keys().isdisjoint(lexicon.COMMAND_KEYS):  # Most calls are then never parsed again.
                self.command = None
            if tool.skips_remarks and (len(args) > 1 if type(command) is str else not _REMARKS.isdisjoint(args)):
                args = self._without_remarks(args, command)
            # The arguments are held as text, because the host may change its own dict later.
            self.text = identity = canonical(args)
            padded = type(command) is str and ("#" in command or "sleep" in command)
            if tool.skips_remarks and (padded or tool.polls or "action" in args):
                identity = canonical(args := self._without_waits(args, key if padded else None))
            if args is not given and (len(args) < len(given) or identity != self.text):
                self.spelling = xxh3_64_intdigest(canonical(given))
        self.key = xxh3_64_intdigest(identity, tool.seed)
        self.family = crc32(family, tool.seed & 0xFFFFFFFF)
        self.opaque = identity.find(OPAQUE) >= 0  # For bytes, `in` is slower.

    def _without_remarks(self, args: dict[Any, Any], command: object) -> dict[Any, Any]:
        if type(command) is str and lexicon.PATH_KEYS.isdisjoint(args):
            texts = {key: text for key, text in args.items() if type(text) is str and key not in lexicon.INPUT_KEYS}
            remarks = texts.keys() & _REMARKS
            if len(remarks) < len(texts) and _runs(self.tool, command):
                remarks |= texts.keys() & lexicon.COMMAND_REMARK_KEYS
                prose = {key: texts[key] for key in texts.keys() - remarks if lexicon.PROSE.regex.match(texts[key])}
                self.remark = xxh3_64_intdigest(canonical(sorted(prose.values()))) if prose else 0
                remarks |= prose.keys()
            return {key: value for key, value in args.items() if key not in remarks}
        # To a tool that draws a picture or files a ticket, a description is the subject.
        has_subject = not lexicon.PATH_KEYS.isdisjoint(args) or any(key in args for key in _RUN_KEYS)
        if has_subject or self.tool.role.effect is Effect.LOOK:
            return {key: value for key, value in args.items() if key not in lexicon.REMARK_KEYS} or args
        return args

    def _without_waits(self, args: dict[Any, Any], command_key: str | None) -> dict[Any, Any]:
        """A longer wait is no new call, and nor is a new comment."""
        if self.tool.polls or args.get("action") == "poll":
            args = {name: 0 if name in lexicon.DURATION_KEYS else value for name, value in args.items()}
        return {**args, command_key: shell.without_remarks(args[command_key])} if command_key else args

    @lazy
    def _args(self) -> dict[str, Any]:
        args = parsed(self.text)
        return args if type(args) is dict else {}

    @lazy
    def command(self) -> str | None:
        return command_in(self._args)

    @lazy
    def _code(self) -> str:
        """The command or the script, if there is one."""
        return self.command or next(iter(_texts_under(lexicon.CODE_KEYS, self._args)), "")

    @property
    def runs_command(self) -> bool:
        return bool(self.command and _runs(self.tool, self.command))

    @property
    def runs_code(self) -> bool:
        return self.runs_command if self.command else bool(self._code)

    @lazy
    def _parts(self) -> list[str]:
        return shell.parts_of(self.command) if self.command else []

    @lazy
    def _actions(self) -> list[str]:
        """For a tool that does many things, the arguments that say which."""
        actions = _texts_under(lexicon.ACTION_KEYS, self._args)
        if self.command and not self.runs_command:  # An editor's "view" or "create".
            actions.append(self.command)
        if type(request := self._args.get("request")) is dict and type(kind := request.get("kind")) is str:
            actions.append(kind)
        return actions

    @lazy
    def _names(self) -> frozenset[str]:
        """The words in the name of its tool and of its action."""
        return self.tool.words.union(*(_words_in_name(action[:_LONGEST_NAME]) for action in self._actions))

    @lazy
    def _role(self) -> Role:
        named, args = self.tool.role, self._args
        if self.tool.declared or self.tool.asks_a_person:
            return named
        if self.edits:
            return Role(Effect.CHANGE)
        for action in reversed(self._actions):
            if kind := lexicon.KNOWN_ACTIONS.get((self.tool.name, action)):
                return DECLARED[kind]
            if (acted := role_of(action)) != Role(Effect.UNKNOWN):
                named = acted
                break
        else:
            if self.command is not None and not self.command.strip():  # Empty input is how a terminal is polled.
                return Role(Effect.LOOK, Waits.YES)
            if self.command and not self._actions:
                return Role(shell.effect_of(self.command, self._parts))
            if self._code and named.effect is Effect.UNKNOWN:
                return Role(shell.effect_of_script(self._code))
        if named.effect <= Effect.UNKNOWN and any(args.get(key) is True for key in lexicon.WAIT_KEYS):
            return Role(named.effect, max(named.waits, Waits.YES))
        only_waits = named.waits is Waits.YES and args and lexicon.DURATION_KEYS.issuperset(args.keys() - _ACTION_KEYS)
        return DECLARED["wait"] if only_waits else named

    @lazy
    def effect(self) -> Effect:
        effect = self._role.effect
        if self._read_only is None or self.tool.declared:
            return effect
        return min(effect, Effect.LOOK) if self._read_only else max(effect, Effect.UNKNOWN)

    @lazy
    def _blocks_for(self) -> float | None:
        if self.tool.declared or self.effect > Effect.UNKNOWN:
            return None
        return shell.seconds_of(self._code, self._parts)

    @property
    def blocks(self) -> bool:
        return self._blocks_for is not None

    @lazy
    def waits(self) -> Waits:
        return Waits.YES if self.blocks else self._role.waits

    @lazy
    def seconds(self) -> float:
        if self.blocks or self.waits < Waits.YES:
            return self._blocks_for or 0
        given = [(key, self._args[key]) for key in self._args if key in lexicon.DURATION_KEYS]
        # A timeout of thousands is in milliseconds.
        spans = (
            span / 1000 if key.lower().endswith(("ms", "milliseconds")) or span > 3600 else span
            for key, span in given
            if type(span) in (int, float) and 0 < span < 1e9
        )
        return float(max(spans, default=0))

    @lazy
    def _verbs(self) -> set[str]:
        """The words that say what it does: the name, the action, a button's label, the start of each command."""
        if self._parts:
            words = (word for part in self._parts for word in part.split(None, 4)[:4] if "/" not in word)
            return {piece for word in words for piece in word.lower().split("-")}
        labels = (value for value in self._args.values() if type(value) is str and len(value) <= 20)
        label = words_of(" ".join(labels)) if self.points else ()
        return {*self._names, *label, *(re.findall(r"(\w+)\(", self._code[:300]) if self._code else ())}

    @lazy
    def moves_on(self) -> bool:
        if self.tool.declared:
            return False
        if not lexicon.MOVING_ON.isdisjoint(self._verbs):
            return not self._parts or self.effect > Effect.LOOK or "scroll" in self._code
        return self.effect > Effect.LOOK and lexicon.USES_UP.regex.search(self.text[:600].decode("latin-1")) is not None

    @lazy
    def times(self) -> bool:
        return bool(self._code) and not lexicon.TIMING.isdisjoint(words_of(self._code))

    @lazy
    def counts(self) -> bool:
        looks = bool(self._parts) and self.effect is Effect.LOOK
        return looks or not lexicon.COUNTING.isdisjoint(words_of(f"{own_name(self.tool.name)} {self._code}"))

    @lazy
    def edits(self) -> bool:
        if self.tool.declared:
            return False
        args = self._args
        if not lexicon.PATH_KEYS.isdisjoint(args):
            written = any(args[key] for key in lexicon.CONTENT_KEYS.intersection(args))
            return written or self.replaces or ("text" in args and self.tool.role.effect is Effect.CHANGE)
        return any(map(shell.is_editor, self._parts[:2]))

    @property
    def size(self) -> int:
        return len(self.text)

    @property
    def writes(self) -> bool:
        return self.effect >= Effect.CHANGE and self.runs_command

    @lazy
    def replaces(self) -> bool:
        return any(key.startswith(lexicon.REPLACED_KEYS) and value for key, value in self._args.items())

    @lazy
    def points(self) -> bool:
        return not lexicon.POINTING.isdisjoint(self._names)

    @lazy
    def shows_text(self) -> bool:
        is_local = bool(self._parts) or not lexicon.PATH_KEYS.isdisjoint(self._args)
        return (is_local and self.effect <= Effect.LOOK) or not lexicon.RECORDS.isdisjoint(self._verbs)

    @lazy
    def shape(self) -> int:
        text = self.text
        if self.effect is Effect.NOTE and b" " in text:
            text = text.translate(None, _DIGITS)
        elif len(text) <= _PAGING_BYTES:
            text = lexicon.PAGE_NUMBER.regex.sub(rb"\1", text.lower())
        return crc32(text, self.tool.seed & 0xFFFFFFFF)

    @lazy
    def kin(self) -> int:
        if len(self.text) > LONGEST_BYTES:
            return self.key
        if self.command and self.runs_command:
            return crc32(text_bytes(stripped(self.command, of_flags=True)), self.family)
        if type(self._path) is str:
            return crc32(text_bytes(self._path), self.family)
        if self._gestures:
            return self.family
        return self.key if self._code else crc32(plain_values(self._args), self.family)  # Code has no aim.

    @lazy
    def _gestures(self) -> bool:
        return self.points or not lexicon.SCROLLING.isdisjoint(self._verbs)

    @lazy
    def aim(self) -> Aim | None:
        args, seed = self._args, self.family
        if len(self.text) > LONGEST_BYTES or not args or self.opaque:
            return None
        if self.command and self.runs_command:
            others = {key: value for key, value in args.items() if key not in lexicon.COMMAND_KEYS}
            can_vary = Effect.LOOK <= self.effect <= Effect.UNKNOWN
            return of_command(self.command, others, seed, looks=self.effect is Effect.LOOK) if can_vary else None
        gestures = self._gestures
        if not gestures and (self._code or self.edits or self.effect < Effect.LOOK):
            return None
        aim = of_arguments(args, seed, gestures=gestures)
        # To a call that makes or changes something, another amount is another change.
        return aim if gestures or self.effect <= Effect.UNKNOWN or (aim.terms and not aim.amounts) else None

    @lazy
    def words(self) -> bytes:
        texts = (value for _, value in leaves("", self._args) if type(value) is str)
        said = " ".join(self._parts[1:] if self._code.startswith("cd ") else texts) or self.text
        return b"".join(map(word_digest, lexicon.WORD.regex.findall(text_bytes(said[:600]).lower())[:_WORDS_KEPT]))


_RUN_KEYS: Final = (*lexicon.COMMAND_KEYS, *lexicon.CODE_KEYS)
_ACTION_KEYS: Final = frozenset(lexicon.ACTION_KEYS)


def parsed(args: object) -> Any:
    """Arguments as a dict, if they can be. Invalid JSON is a call too, and stays as it is."""
    if not isinstance(args, _TEXT):
        return {} if args is None else dict(args) if isinstance(args, Mapping) else args
    try:
        return _decode(args) if args else {}
    except (ValueError, RecursionError):
        return args


def command_in(args: Mapping[str, Any]) -> str | None:
    for key in lexicon.COMMAND_KEYS:
        command = args.get(key)
        if type(command) is str:
            return command
        if type(command) is list and command and all(type(word) is str for word in command):
            words = command[-1:] if command[1:2] in (["-c"], ["-lc"]) else command
            return ("\n" if key == "commands" else " ").join(words)
    return None


def word_digest(word: bytes) -> bytes:
    return (crc32(word) & 0xFFFF).to_bytes(2)


def digests_in(joined: bytes) -> set[bytes]:
    """The word digests that were joined to be stored."""
    return {joined[at : at + 2] for at in range(0, len(joined), 2)}


def words_of(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name[:_LONGEST_NAME]).lower())


@lru_cache(maxsize=1024)
def _words_in_name(name: str) -> frozenset[str]:
    return frozenset(words_of(name))


@lru_cache(maxsize=1024)
def role_of(name: str) -> Role:
    """What the name of a tool or of an action says."""
    words = words_of(own_name(name))
    phrase, ends = " ".join(words), {*words[:1], *words[-1:]}
    if phrase in lexicon.KNOWN_POLLS:
        return DECLARED["poll"]
    if _asks_a_person(name):  # The person may do anything before they answer.
        return DECLARED["wait"]
    if lexicon.READS_A_TERMINAL.regex.match(phrase):
        return Role(Effect.LOOK, Waits.YES)
    if lexicon.NOTES.regex.match(phrase):
        return Role(Effect.NOTE)
    if lexicon.PLANS.regex.match(phrase) or (words and lexicon.IDLING.issuperset(words)):
        return Role(Effect.IDLE, Waits.NO if lexicon.WAITING.isdisjoint(words) else Waits.YES)
    if not lexicon.TYPING.isdisjoint(words):  # What is typed decides, not the verb.
        return Role(Effect.UNKNOWN)
    waits = Waits.NO
    if not lexicon.WAITING.isdisjoint(ends if len(words) > 3 else words):
        waits = Waits.YES
    elif "status" in words:
        waits = Waits.MAYBE if lexicon.JOBS.isdisjoint(words) else Waits.YES
    if not lexicon.CHANGING.isdisjoint(words):
        # `get_upload` may look and `search_replace` may edit. Taking neither for granted is the patient reading.
        return Role(Effect.UNKNOWN, waits) if words[0] in lexicon.LOOKING else Role(Effect.CHANGE)
    looks = not lexicon.LOOKING.isdisjoint(ends if "and" not in words else ())
    if not lexicon.SENDING.isdisjoint(words) and not looks:
        return Role(Effect.SEND)
    if looks and not (words[0] in lexicon.ACTING and words[0] not in lexicon.JOBS):
        return Role(Effect.LOOK, waits)
    if not lexicon.ACTING.isdisjoint(words):
        return Role(Effect.ACT, waits)
    looks = not lexicon.LOOKING.isdisjoint(words[1:2]) and "and" not in words
    return Role(Effect.LOOK if looks else Effect.UNKNOWN, waits)


@lru_cache(maxsize=1024)
def own_name(name: str) -> str:
    """Without the prefix of its server, whose name says nothing about this tool."""
    name = re.split(r"__|[./:]", name)[-1]
    return name.rpartition("-")[2] if "_" in name.rpartition("-")[2] else name


def _asks_a_person(name: str) -> bool:
    return lexicon.ASKS_A_PERSON.regex.search(" ".join(words_of(own_name(name)))) is not None


def _runs(tool: Tool, command: str) -> bool:
    """Whether it is a command for a shell, and not the name of one of the tool's own actions."""
    return not command.isidentifier() or tool.is_shell


def _texts_under(keys: tuple[str, ...], args: dict[str, Any]) -> list[str]:
    return [] if args.keys().isdisjoint(keys) else [args[key] for key in keys if type(args.get(key)) is str]
