"""Read an act: a call that sends, pays, books or creates something in the outside world, and gets a receipt.

What the user declared wins, then the tool's hints, then the arguments, and last the name. A wrong guess would refuse
everyday work, so the less sure the reading of a call is, the more its answer must look like a receipt.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, Final, NamedTuple
from zlib import crc32

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from headway._core import act_words as known
from headway._core import frame, lexicon
from headway._core.answer import lowered
from headway._core.call import CallReader, command_in, own_name, parsed, words_of
from headway._core.canonical import canonical, text_bytes
from headway._core.command import Effect, effect_of, parts_of, without_remarks

DUPLICATE_ACT: Final = "duplicate_act"

_OPENING_BYTES: Final = 250  # An answer says there whether it worked.
_READ_BYTES: Final = 1000
_MOST_WORDS_IN_A_STUB: Final = 4
_LONGEST_NAME: Final = 80
_MOST_NAMES: Final = 12
_METHODS: Final = ("GET", "POST", "PUT", "PATCH", "DELETE")
_BESIDE_A_COMMAND: Final = lexicon.REMARK_KEYS.union(
    lexicon.COMMAND_REMARK_KEYS, lexicon.DURATION_KEYS, lexicon.COMMAND_KEYS
)


class Proof(IntEnum):
    """What an answer must show, besides no failure, to be a receipt. The values are stored."""

    NOTHING = 0
    """The user has said that every call is an act."""
    ASSENT = 1
    """The call is surely an act, so a bare "ok" or silence will do."""
    WORD = 2
    """It says that the thing was done, or gives a new id."""
    ID = 3
    WORD_AND_ID = 4


class Act(Struct, frozen=True, omit_defaults=True, gc=False):
    """The facts of an act, as they are stored."""

    key: int
    """A digest of what is done, without the reasons given for it."""
    proof: Proof
    lapses: bool = False
    """It sends a file, or may be a test of the agent's own work. So after an edit it is another act."""
    refunds: bool = False
    talks: bool = False
    """It sends a message, so its answer may be a reply that tells of other things done."""
    names: frozenset[int] = frozenset()
    """Digests of its short arguments, by which a later call may undo it."""
    topics: frozenset[int] = frozenset()
    """Digests of the nouns in its name."""
    alarms: frozenset[int] = frozenset()
    """Digests of the words of failure in its arguments, which a receipt may quote back."""

    @property
    def once(self) -> bool:
        return self.proof is Proof.NOTHING


class Undoing(NamedTuple):
    """A call that cancels or deletes something."""

    names: frozenset[int]
    topics: frozenset[int]
    refunds: bool
    has_id: bool

    def undoes(self, act: Act, receipt_ids: frozenset[int]) -> bool:
        if not self.names.isdisjoint(receipt_ids):
            return True
        if self.refunds:  # One refund of an order does not undo another, nor a mail about it.
            return not act.refunds and _MONEY in act.topics and not self.names.isdisjoint(act.names)
        if self.has_id and receipt_ids:  # Its id is not this receipt's, but may be one of this act's arguments.
            return self.names <= act.names
        return not (self.names or self.topics) or bool(self.topics & act.topics) or bool(self.names & act.names)


_MONEY: Final = 0
"""A topic of every act that pays."""


class _Reading(NamedTuple):
    proof: Proof
    words: tuple[str, ...]
    lapses: bool = False


def read(call: CallReader, args: object, hints: Mapping[str, object] | None, *, once: bool) -> Act | None:
    """The act that this call is, if its answer turns out to be a receipt."""
    tool = call.tool
    name, given = _unwrapped(tool.name, args)
    command = _command(call, given)
    if once or tool.declared:
        if not once and tool.role.effect is not Effect.SEND:
            return None
        reading: _Reading | None = _Reading(Proof.NOTHING if once else Proof.ASSENT, _words(name))
    elif hints and (hints.get("readOnlyHint") or hints.get("idempotentHint")):
        return None
    elif command:
        reading = _read_command(command)
        reading = None if reading and call.moves_on else reading
    else:
        reading = _read_call(name, given, hints) if given and tool.role.effect > Effect.NOTE else None
    if reading is None or call.opaque:
        return None
    text = call.text[: 4 * _READ_BYTES]
    if not once and known.REHEARSAL.regex.search(text.decode("latin-1")):
        return None
    words = reading.words
    pays = _pays(words)
    given = {key: value for key, value in given.items() if key not in tool.ignored_args}
    if command:
        identity: object = [without_remarks(command), {key: given[key] for key in given.keys() - _BESIDE_A_COMMAND}]
    else:
        identity = _identity(given, pays=pays, once=once) if given else call.key
    return Act(
        key=xxh3_64_intdigest(canonical([name, identity]), tool.seed),
        proof=reading.proof,
        lapses=reading.lapses,
        refunds="refund" in words,
        talks=not known.SENDS.isdisjoint(words) and not known.TEXT_KEYS.isdisjoint(given),
        names=_digests(_names_in(command.split() if command else given)),
        topics=_topics(words) | ({_MONEY} if pays else set()),
        alarms=_digests(match[0] for match in _alarms(text.lower())),
    )


def receipt_ids(act: Act, text: bytes, error: bool) -> frozenset[int] | None:
    """Digests of the new ids in this answer if it is a receipt, and else None."""
    if has_failed(text, error, act.alarms):
        return None
    said = known.HOST_IDS.regex.sub(b" ", lowered(frame.set_apart(text[:_READ_BYTES])[1]))
    ids = _digests(b"".join(groups) for groups in known.NEW_ID.regex.findall(said)) - act.names
    if act.once:
        return ids
    if known.NO_RECEIPT.regex.search(said, 0, _OPENING_BYTES):
        return None
    if fell_through(text) and not act.refunds:  # A refund's receipt may tell of a cancelled order.
        return None
    if act.talks and len(said.split()) > _MOST_WORDS_IN_A_STUB and not known.DELIVERED.regex.search(said):
        return None
    if known.DONE.regex.search(said, 0, _OPENING_BYTES):
        is_receipt = bool(ids) or act.proof <= Proof.WORD
    elif ids:
        is_receipt = act.proof <= Proof.ID and not known.SENTENCE.regex.match(said)
    else:
        is_receipt = act.proof is Proof.ASSENT and lexicon.ENVELOPE.issuperset(lexicon.WORD.regex.findall(said))
    return ids if is_receipt else None


def has_failed(text: bytes, error: bool, quoted: frozenset[int] = frozenset()) -> bool:
    """A word of failure that is `quoted` from the arguments counts only if the answer opens with it."""
    opening = lowered(text[:_OPENING_BYTES])
    if error or lexicon.BAD_EXIT.regex.search(opening + lowered(text[-_OPENING_BYTES:])):
        return True
    done = known.TERMS.regex.search(opening) and known.DONE.regex.search(opening)
    if done and not any(_alarms(opening[: done.end()])):
        opening = known.TERMS.regex.sub(b"", opening)
    return any(alarm.start() < 3 or crc32(alarm[0]) not in quoted for alarm in _alarms(opening))


def undoing(call: CallReader, args: object) -> Undoing | None:
    name, given = _unwrapped(call.tool.name, args)
    if command := _command(call, given):
        words = tuple(word for part in parts_of(command) for word in _words(" ".join(_opening_of(part))))
        words += ("delete",) * ("DELETE" in command)
        given = {"id": _last_words(command)}
    else:
        words = _words(" ".join([own_name(name), *_strings(given, (*lexicon.ACTION_KEYS, "status", "state"))]))
        words += tuple(key for key, value in given.items() if value is True)
    if opposites := [known.OPPOSITES[word] for word in words if word in known.OPPOSITES]:
        return Undoing(frozenset(), _digests(opposites), refunds=False, has_id=False)
    if known.UNDOES.isdisjoint(words) or not known.NOT_OUTSIDE.isdisjoint(words):
        return None
    names = _names_in(_identity(given, pays=False, once=True))
    if type(url := given.get("url")) is str:
        names += url.split("/")[-2:]
    has_id = any(re.search(r"\d", each) and not re.match(r"\d{4}-\d\d-", each) for each in names)  # A date is no id.
    return Undoing(_digests(names), _topics(words), "refund" in words and "cancel" not in words, has_id)


def looked_up(call: CallReader, args: object) -> frozenset[int]:
    """Digests of what a look names, which may be the id in a receipt."""
    _, given = _unwrapped(call.tool.name, args)
    command = _command(call, given)
    return _digests(_names_in(_last_words(command) if command else given))


def fell_through(text: bytes) -> bool:
    """Whether this answer says that the act that it is about came to nothing."""
    return known.FELL_THROUGH.regex.match(lowered(text[:_READ_BYTES])) is not None


def switches(call: CallReader, args: object) -> bool:
    """Whether later calls may reach another account or project."""
    name, given = _unwrapped(call.tool.name, args)
    if command := _command(call, given):
        parts = parts_of(command)
        return bool(parts) and not known.SWITCHES.isdisjoint(parts[-1].split()[:3]) and call.effect > Effect.LOOK
    words = _words(own_name(name))
    return not known.SWITCHES.isdisjoint(words[:1]) and "tool" not in words and known.NOT_OUTSIDE.isdisjoint(words)


def changes_own_work(call: CallReader, args: object) -> bool:
    """Whether it edits a file, or restarts or deploys something."""
    if call.edits or call.writes:
        return True
    command = _command(call, args) if isinstance(args, dict) else None
    said = " ".join(word for part in parts_of(command) for word in part.split()[:4]) if command else call.tool.name
    return not known.RESTARTS.isdisjoint(_words(said))


# Knowing an act.


def _read_call(name: str, args: dict[str, Any], hints: Mapping[str, object] | None) -> _Reading | None:
    words = _words(own_name(name))
    method = said.upper() if type(said := args.get("method")) is str else None
    if method in _METHODS or ("url" in args and not {"http", "request"}.isdisjoint(words)):
        place = next(_strings(args, ("url", "endpoint", "path")), None)
        posts = method == "POST" or "post" in words
        return _read_request(place, text_bytes(args)[:_READ_BYTES].decode("latin-1")) if posts and place else None
    if not args.keys().isdisjoint(lexicon.ACTION_KEYS):
        actions = _strings(args, lexicon.ACTION_KEYS)
        words = (*(word for action in actions for word in _words(action[:_LONGEST_NAME])), *words)
    if _is_ruled_out(words):
        return None
    keys = _key_words(tuple(key for key in args if _is_given(args[key])))
    proof = _proof_for(words, len(args) > 1) or _proof_by_arguments(words, args, keys, hints)
    if proof is None or _only_sounds_like_an_act(words, keys, proof):
        return None
    texts = list(_strings(args, known.TEXT_KEYS))
    if texts and _is_conversation(words, keys, texts):
        return None
    commands_a_bot = any(text.startswith(("/", "@")) for text in texts)
    sends_a_file = not known.FILE_KEYS.isdisjoint(keys)
    return _Reading(proof, words, sends_a_file or commands_a_bot or _follows_work(words, proof))


def _proof_by_arguments(
    words: tuple[str, ...], args: dict[str, Any], keys: frozenset[str], hints: Mapping[str, object] | None
) -> Proof | None:
    """For a call whose name says nothing either way."""
    if not (_is_plain(words) and lexicon.ACTING.isdisjoint(set(words) - {"transfer"})):
        return None
    if not known.ADDRESS_KEYS.isdisjoint(keys) and not keys.isdisjoint(known.TEXT_KEYS | known.AMOUNT_KEYS):
        return Proof.WORD
    if not known.AMOUNT_KEYS.isdisjoint(keys) and len(args) > 1:
        return Proof.ID if known.MONEY.isdisjoint(words) else Proof.WORD
    is_hinted = hints and hints.get("idempotentHint") is False and hints.get("openWorldHint") is not False
    return Proof.ID if is_hinted and args.keys().isdisjoint(lexicon.CODE_KEYS) else None


def _only_sounds_like_an_act(words: tuple[str, ...], keys: frozenset[str], proof: Proof) -> bool:
    makes_a_file_or_asks_a_model = proof is Proof.ID and not keys.isdisjoint(known.FILE_KEYS | {"prompt"})
    opens_to_read = "open" in words and keys.isdisjoint(known.SUBJECT_KEYS | {"description"})
    moves_forward = words[-1:] == ("forward",) and known.ADDRESS_KEYS.isdisjoint(keys)
    return makes_a_file_or_asks_a_model or opens_to_read or moves_forward


def _follows_work(words: tuple[str, ...], proof: Proof) -> bool:
    """Whether it is rightly done again after a round of edits. Making a thing that we have no word for may be."""
    return proof is Proof.ID or not known.FOLLOWS_WORK.isdisjoint(words)


@lru_cache(maxsize=1024)
def _is_ruled_out(words: tuple[str, ...]) -> bool:
    """The first verb decides: `get_refund` looks, and `send_status_update` sends."""
    verb = next((word for word in words if _is_sure_verb(word) or word in known.OTHER_VERBS), None)
    if verb in known.OTHER_VERBS and words[:2] != ("post", "status"):
        return True
    if not known.UNDOES.isdisjoint(set(words[:1] + words[-1:]) - {"refund"}) and not _is_sure_verb(words[0]):
        return True
    # In `file_claim`, `send_file` and `create_payment_plan`, the word for the agent's own things is not the object.
    own = known.NOT_OUTSIDE.intersection(words)
    if verb in known.SENDS or words[:1] == ("file",):
        own -= {"file"}
    if _names_a_thing(words) or "book" in words:
        own -= {"plan", "session", "test", "job"}
    return bool(own)


@lru_cache(maxsize=1024)
def _proof_for(words: tuple[str, ...], has_details: bool = True) -> Proof | None:
    """The proof that a call of this name needs, or None if it is no act. One with no details may be a look-up by id."""
    verb = next(filter(_is_sure_verb, words), None)
    if verb in known.CREATES and not _names_a_thing(words):
        return Proof.ID if known.RECORDS.isdisjoint(words) else Proof.WORD
    if verb is not None:
        return Proof.ASSENT
    if not words or not (_is_plain(words) or words[:2] == ("post", "status")):
        return None
    if (words[0] == "transfer" and "to" in words[1:3]) or words[:2] in (("text", "to"), ("post", "process")):
        return None  # A handoff, or a conversion.
    makes = next((at for at, word in enumerate(words) if word in known.MAKES), None)
    rest = () if makes is None else words[:makes] + words[makes + 1 :]
    if not known.MONEY.isdisjoint(rest) or (words[0] in known.VERBS_OR_NOUNS and words[1:]):
        return Proof.ASSENT
    if _names_a_thing(rest):
        return Proof.WORD
    if not known.VERBS_OR_NOUNS.isdisjoint(words) or (words[0] in known.VERBS_IF_FIRST and words[1:]):
        return Proof.WORD if has_details or words[-1] in known.MONEY else Proof.WORD_AND_ID
    if makes is not None and words[makes] in ("add", "insert", "submit") and not known.RECORDS.isdisjoint(rest):
        return Proof.ID
    return None


def _names_a_thing(words: tuple[str, ...]) -> bool:
    return not (known.THINGS.isdisjoint(words) and known.MONEY.isdisjoint(words))


def _pays(words: tuple[str, ...]) -> bool:
    """Whether it moves money. A note on a payment, or a reminder of one, does not."""
    is_about_one = not known.SENDS.isdisjoint(words) and words[-1] not in known.MONEY
    has_money = not (known.PAYS.isdisjoint(words) and known.MONEY.isdisjoint(words))
    return has_money and not is_about_one and known.NOTE_KEYS.isdisjoint(words[-1:])


def _is_sure_verb(word: str) -> bool:
    return word in known.SENDS or word in known.PAYS or word in known.BOOKS or word in known.CREATES


def _is_plain(words: tuple[str, ...]) -> bool:
    return known.ASKING.isdisjoint(words) and known.OTHER_VERBS.isdisjoint(words)


def _is_conversation(words: tuple[str, ...], keys: frozenset[str], texts: list[str]) -> bool:
    """Whether it talks to another agent, or to the agent's own user or terminal, which need no address."""
    if not known.AGENT_KEYS.isdisjoint(keys) or any(map(known.NUDGE.regex.match, texts)):
        return True
    if not keys.isdisjoint(known.ADDRESS_KEYS | {"user", "email", "customer", "contact", "number"}):
        return False
    is_typing = words[-2:] == ("send", "text")
    return is_typing or ("user" in words and "id" not in keys) or known.TELLING.issuperset((*words, *keys))


def _read_command(command: str) -> _Reading | None:
    if not known.MAY_ACT.regex.search(command, 0, 4 * _READ_BYTES):
        return None
    for part in parts_of(command):
        program, *subcommands = _opening_of(part) or [""]
        words = _words(" ".join(subcommands))
        if program in known.MAILERS:
            if "@" in part or " -t" in part:
                return _Reading(Proof.ASSENT, ("mail",), _sends_unseen(command))
        elif program in known.HTTP_CLIENTS:
            if known.POSTS.regex.search(part) and (reading := _read_request(part, part)):
                return reading
        elif posts := known.FORGE_POSTS.regex.match(part):
            if reading := _read_request(f"/{posts[1]}", part):
                return reading
        elif program in known.SERVICES:
            # The same command opens a pull request for each branch, and a forge itself refuses a second.
            opens_a_pull_request = words[:2] in (("pr", "create"), ("mr", "create"))
            if (proof := _proof_for(words)) and not (_is_ruled_out(words) or opens_a_pull_request):
                return _Reading(Proof.WORD, words, _sends_unseen(command) or _follows_work(words, proof))
        elif effect_of(part, [part]) in (Effect.UNKNOWN, Effect.SEND):
            # Any other program may be one that the agent is writing. The files given to it say nothing of what it does.
            said = subcommands if program.rstrip("3") in known.INTERPRETERS else [program, *subcommands]
            words = _words(" ".join(said[:1] + [word for word in said[1:] if "." not in word]))
            if (
                _proof_for(words) is Proof.ASSENT
                and not _is_ruled_out(words)
                and _is_plain(words)
                and "publish" not in words
            ):
                return _Reading(Proof.WORD_AND_ID, words, lapses=True)
    return None


def _sends_unseen(command: str) -> bool:
    return known.UNSEEN_CONTENT.regex.search(command, 0, 4 * _READ_BYTES) is not None


def _read_request(place: str, body: str) -> _Reading | None:
    """A POST. It may be a test of a server that the agent is working on."""
    if url := known.URL.regex.search(place):
        host, port, path = url.groups()
        if port or known.OWN_HOST.regex.search(host.lower()):
            return None
    elif place.startswith("/") or "WEBHOOK" in place:
        path = place if place.startswith("/") else "hook"
    else:
        return None
    words = _words(" ".join(path.split("/")[-2:]))
    sends = "post" in words or "hook" in place.lower() or not known.SENDS.isdisjoint(words)
    asks = not (known.ASKS_BY_POST.isdisjoint(words) and _is_plain(words) and known.NOT_OUTSIDE.isdisjoint(words))
    if known.ASKING_BODY.regex.search(body) or (asks and not sends):
        return None
    return _Reading(Proof.ASSENT if sends else Proof.WORD, words, lapses=True)


def _opening_of(part: str) -> list[str]:
    """The program and its subcommands, up to the first option or value."""
    words = part.split(None, 4)[:4]
    end = next((at for at, word in enumerate(words) if at and not re.fullmatch(r"[a-z./][\w:./-]*+", word)), 4)
    return [word.rpartition("/")[2] for word in words[:end]]


# Telling one act from another.


def _identity(args: dict[str, Any], *, pays: bool, once: bool) -> dict[str, object]:
    keys = _key_words(tuple(args))
    remarks = set(known.RETRY_KEYS)
    if pays or once or not known.SUBJECT_KEYS.isdisjoint(keys):
        remarks |= known.REASON_KEYS
    if pays and not known.PAID_FOR_KEYS.isdisjoint(keys - {"payment"} if "method" in keys else keys):
        remarks |= known.NOTE_KEYS
    kept = {
        key: _normal(value)
        for key, value in args.items()
        if _is_given(value) and (remarks.isdisjoint(_words(str(key))) or "id" in _words(str(key)))
    }
    return kept or args


def _strings(args: dict[str, Any], keys: Iterable[str]) -> Iterator[str]:
    return (args[key] for key in keys if type(args.get(key)) is str)


def _is_given(value: object) -> bool:
    return value is not None and not (isinstance(value, str | list | dict) and not value)


def _normal(value: object) -> object:
    """40, 40.0 and "40.00" are one amount."""
    if type(value) in (int, float):
        value = canonical(value).decode()
    return re.sub(r"^(\d++)\.0*+$", r"\1", value.strip()) if type(value) is str else value


def _names_in(value: object, depth: int = 3) -> list[str]:
    if depth and isinstance(value, dict | list):
        items = list(value.values() if isinstance(value, dict) else value)[: 4 * _MOST_NAMES]
        return [name for item in items for name in _names_in(item, depth - 1)]
    name = _normal(value)
    return [name.lower().lstrip("#")] if type(name) is str and len(name) <= _LONGEST_NAME else []


def _last_words(command: str) -> list[str]:
    """From the end, where a command names what it works on."""
    return re.findall(r"[\w-]++", command[:_READ_BYTES])[::-1]


def _topics(words: Iterable[str]) -> frozenset[int]:
    """What a name is about: its nouns in the singular, and any verb that has an opposite."""
    return _digests(
        word.removesuffix("s")
        for word in words
        if word in known.OPPOSITES or not (_is_sure_verb(word) or word in known.UNDOES or word == "all")
    )


def _digests(names: Iterable[str | bytes]) -> frozenset[int]:
    return frozenset(crc32(text_bytes(name)) for name in list(dict.fromkeys(names))[:_MOST_NAMES])


def _command(call: CallReader, args: dict[str, Any]) -> str | None:
    command = command_in(args)
    return command if command and (" " in command or call.runs_command) else None


def _unwrapped(name: str, args: object) -> tuple[str, dict[str, Any]]:
    """For a tool that calls other tools, the one that it calls."""
    if type(args) is not dict:
        return name, {}
    if not args.keys().isdisjoint(known.TOOL_KEYS) and (inner := next(_strings(args, known.TOOL_KEYS), None)):
        given = parsed(next((args[key] for key in ("arguments", "args", "params", "input") if key in args), None))
        if given and type(given) is dict:
            return inner, given
    return name, args


@lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    """Nouns in the singular. But `refunds` stays, or it would be taken for a verb."""
    return tuple(word[:-1] if word[-1] == "s" and word[:-1] in _NOUNS else word for word in words_of(name))


_NOUNS: Final = (
    known.THINGS
    | known.MONEY
    | known.NOT_OUTSIDE
    | known.ASKING
    | known.FILE_KEYS
    | known.NOTE_KEYS
    | known.ADDRESS_KEYS
) - (known.VERBS_OR_NOUNS | known.VERBS_IF_FIRST)


@lru_cache(maxsize=1024)
def _key_words(keys: tuple[object, ...]) -> frozenset[str]:
    return frozenset(word for key in keys for word in _words(str(key)))


def _alarms(text: bytes) -> Iterator[re.Match[bytes]]:
    yield from lexicon.FAILURE.regex.finditer(text)
    yield from known.NOT_DONE.regex.finditer(text)
