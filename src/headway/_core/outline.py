"""What may be stored of a call's words.

A password can be any word, so no mask finds them all. Here a word is kept only where there is a reason to think that it
is none: it is common in commands, or stands where a name does. The log has `***` for the rest.

A tool may echo what it was given, so an excerpt of its answer has digests in place of the call's uncommon words. The
call that is refused has those words too, and they are put back from it.
"""

import re
from typing import Final

from xxhash import xxh3_64_intdigest

from headway._core import lexicon
from headway._core.call import digests_in, word_digest
from headway._core.canonical import text_bytes
from headway._core.secrets import LOOKAHEAD, MASK, VALUE, masked

_SHORT: Final = 3
"""A word of this many characters is too short for a password or a PIN."""
_COMMON: Final = frozenset(
    """
    apply attach bash branch build bundle cargo check checkout checks clean click clippy clone close commit compile
    compose config cover coverage create curl date debug default delete deploy deployment describe diff dist docker docs
    doctor done down echo edit error exec exit export false fetch file files find format from generate gradle grep head
    health help history html http https image index info init inspect install integration issue java jest jobs json
    kubectl lint list local localhost lock logs main make master merge migrate mypy next node null open origin output
    package page ping plan pods poll print prod production pull push pytest python python3 read rebase release remove
    replace reset restart rspec ruff scripts scroll search select serve server service short show sleep sort source
    staging start stash status stop sudo sync tail test tests text then time timeout toml tree true typecheck unit
    unittest update upgrade uptime validate verify version view vitest wait watch where while whoami write yaml yarn
    """.split()
)
_WORD: Final = r"\\[nrt]|\\u00\w\w|(?P<word>[^\s\"'`\\,:;|&<>(){}\[\]=]++)"
_NAMES: Final = r"""
    # A program, but not a word alone, which may be the answer to a prompt.
    (?:^\s*+(?![^\s/]++\s*+$)|[&|;]\ ++)(?:\w++=\S*+\ )*+([\w.~/+-]++)(?!\S)
    # An argument's name.
    | (?<=[{,]")([\w-]{1,40}+)":"""
_PLACES_OF_NAMES: Final = r"""
    # A URL, a setting, a test, a variable, an option.
    \b\w++://[^\s"'=]++ | (?<![\w-])[\w-]++= | ::[\w:]++ | \$\{?[A-Z_]++ | (?<!\S)(?:--[\w-]++|-\w{1,4}+(?!\S))
    # A path or a host, by its start or by its end.
    | (?<![^\s"'=<>(])(?:~|\.{0,2}|src|lib|app|tests?|docs)/[^\s"':@]*+
    | (?<![^\s"'=<>(])[^\s"'=<>(:@]+(?:/|\.(?:[a-z]{1,3}|json|yaml|toml|html|java|lock|test))(?![^\s"':;)])
    # What a build tool or a runner is told to do.
    | (?:^|[&;]\ )(?:make|just|rake|git|gh|cargo|mvn|npx|yarn|(?:npm|pnpm|bun|uv|poetry)\ run)\ [\w-]++(?!\S)
    # What a tool is asked for.
    | (?<=[{,])"(?i:\w*?(?:path|file|filename|dir|url|id|query|action|selector))":(?:"[^"'\\]*+"|\d++)"""
_PLAIN: Final = r"""(?:[-_./~*?$@+#!%^]*+
    (?: (?:[A-Z]?[^\W\dA-Z_]{1,20}+(?:[A-Z][a-z]{2,20}+)*+|[A-Z]{1,16}+)(?:\d{1,3}+(?=[._/]))?+ | [^\W_]{1,4}+ | \d{5} )
    (?![^\W_]))*+[-_./~*?$@+#!%^]*+"""
"""Words, camelCase and short numbers, joined by marks. Digits may end a word inside a path, as in `oauth2.py`."""
_BEFORE_A_SECRET: Final = r"(?<![\w-])[A-Z_][A-Z\d_]*+= | (?i:pass|token|key)[=:]\ ?+ | (?:[a-z]Token|\blogin)\ (?!-)"
"""Any variable, or a word that speaks of one."""
_SIGN: Final = "[\U00100000-\U0010ffff]"
"""The last plane of Unicode is for private use, and has a character for each digest of a word."""
_MOST_READ: Final = 4000


def outline(call: str, most: int) -> str:
    """A command or JSON arguments, with `***` for all that is left out."""
    text = masked(call[: most + LOOKAHEAD])
    text = re.sub(f"(?x)(?:{_BEFORE_A_SECRET}){VALUE}", _hidden, text)
    names = {found.start(found.lastindex or 0) for found in re.finditer(_NAMES, text, re.X)}
    places = {at for found in re.finditer(_PLACES_OF_NAMES, text, re.X) for at in range(*found.span())}

    def kept(found: re.Match[str]) -> str:
        word = found["word"]
        if not word or found.start() in names or _is_common(word):
            return found[0]
        return word if places.issuperset(range(*found.span())) and re.fullmatch(_PLAIN, word, re.X) else MASK

    text = re.sub(r"\*{3}(?: \*{3})+", MASK, re.sub(_WORD, kept, text))
    return text if len(text) <= most and len(call) <= most + LOOKAHEAD else text[:most].rstrip("*") + MASK


def digest_of(call: str | bytes) -> str:
    """Tells a call from most others of its outline. It is 8 bits, so that it cannot confirm a guess at a password."""
    return f"{xxh3_64_intdigest(text_bytes(call)) & 0xFF:02x}"


def veiled(excerpt: str, words: bytes) -> str:
    """`words` are the digests of the call's words."""
    digests = digests_in(words)

    def veil(word: re.Match[bytes]) -> bytes:
        return _sign_of(word[0]).encode() if word_digest(word[0].lower()) in digests else word[0]

    def veil_within(run: re.Match[bytes]) -> bytes:
        return run[0] if _is_common(run[0].decode()) else _any_case().sub(veil, run[0])

    return re.sub(rb"[\w\x80-\xff]{4,}", veil_within, excerpt.encode()).decode()


def unveiled(excerpt: str, source: bytes) -> str:
    """With the words that `source` has put back, and `***` for the others."""
    if not re.search(_SIGN, excerpt):
        return excerpt
    source = source[:_MOST_READ]
    words = _any_case().findall(source + b" " + re.sub(rb"\\[\\nrt]", b" ", source))  # It may be JSON.
    cases = (bytes.upper, bytes.title, bytes.lower, bytes)
    by_sign = {_sign_of(case(word)): case(word).decode("utf-8", "replace") for case in cases for word in words}
    return re.sub(_SIGN, lambda sign: by_sign.get(sign[0], MASK), excerpt)


def _any_case() -> re.Pattern[bytes]:
    return re.compile(lexicon.WORD.regex.pattern, re.IGNORECASE)


def _sign_of(word: bytes) -> str:
    return chr(0x100000 + int.from_bytes(word_digest(word)))


def _is_common(word: str) -> bool:
    """It is short, or is made of common words, as `test-all` is."""
    parts = re.split(r"[-_./]", word.lower())
    long = [part for part in parts if len(part) > _SHORT]
    return _COMMON.issuperset(long) if long else len(word) <= _SHORT


def _hidden(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start("secret")] + MASK
