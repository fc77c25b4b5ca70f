"""Find an act in a shell command or an HTTP request."""

import re
from typing import Final

from headway._core import act_words as known
from headway._core.act_names import Name, Proof, Reading, is_ruled_out, lapses, name_of, proof_for
from headway._core.command import Effect, effect_of, parts_of

_END_CHARS: Final = 200  # What lies between the ends of a long command is a script or a text.
_CLUES: Final = frozenset(
    word.encode() for word in known.SERVICES | known.MAILERS | known.HTTP_CLIENTS | known.SCRIPT_VERBS
)
_TO_WORDS: Final = bytes(byte if chr(byte).isalpha() or chr(byte) == ":" else 32 for byte in range(256))


def read_command(command: str) -> Reading | None:
    """Most commands have none of the words that an act needs, and are not even split."""
    ends = command if len(command) <= 2 * _END_CHARS else f"{command[:_END_CHARS]} {command[-_END_CHARS:]}"
    if _CLUES.isdisjoint(ends.encode("ascii", "replace").translate(_TO_WORDS).split()):
        return None
    reading = next(filter(None, map(_read_part, parts_of(command))), None)
    return reading._replace(lapses=True) if reading and known.UNSEEN_CONTENT.regex.search(ends) else reading


def read_post(place: str, body: str) -> Reading | None:
    """A POST may be a test of a server that the agent is working on, so it always lapses."""
    if url := known.URL.regex.search(place):
        host, path = url.groups()
        if known.OWN_HOST.regex.search(host):
            return None
    elif place.startswith("/") or "WEBHOOK" in place:
        path = place
    else:
        return None
    name = name_of(" ".join(path.split("/")[-2:]))
    if "hook" in place.lower():
        return Reading(Proof.ASSENT, name, lapses=True)
    asks = is_ruled_out(name) or not known.ASKS_BY_POST.isdisjoint(name[-1:]) or known.ASKING_BODY.regex.search(body)
    return None if asks else Reading(Proof.WORD, name, lapses=True)


def name_in(part: str) -> Name:
    return name_of(" ".join(_opening_of(part)))


def _read_part(part: str) -> Reading | None:
    program, *rest = _opening_of(part)
    if program in known.MAILERS:
        return Reading(Proof.ASSENT, ("mail",)) if "@" in part or " -t" in part else None
    if program in known.HTTP_CLIENTS:
        return read_post(part, part) if known.POSTS.regex.search(part) else None
    if posts := known.FORGE_POSTS.regex.match(part):
        return read_post(f"/{posts[1]}", part)
    if program in known.SERVICES:
        name = name_of(" ".join(rest))
        is_act = not is_ruled_out(name) and proof_for(name)
        return Reading(Proof.WORD, name, lapses(name)) if is_act else None
    # Any other program may be one that the agent is writing. The files given to it say nothing of what it does.
    script, *rest = rest if rest and program in known.INTERPRETERS else [program, *rest]
    name = name_of(" ".join([script, *(word for word in rest if "." not in word)]))
    if known.SCRIPT_VERBS.isdisjoint(name) or is_ruled_out(name) or effect_of(part, [part]) <= Effect.LOOK:
        return None
    return Reading(Proof.WORD_AND_ID, name, lapses=True)


def _opening_of(part: str) -> list[str]:
    """The program and its subcommands, up to the first option or value."""
    words = part.split(None, 4)[:4]
    end = next((at for at, word in enumerate(words) if at and not re.fullmatch(r"[a-z./][\w:./-]*+", word)), 4)
    return [word.rpartition("/")[2] for word in words[:end]]
