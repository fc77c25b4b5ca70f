"""Keeps secrets out of what is stored or shown.

`masked` hides what can be told for a secret: by its shape, by its place in a command or URL, or by the name before it.
It leaves all else, since the model reads it too. It can miss, so the log keeps only an `outline` of a call.

Every pattern is linear: a repeat is bounded, or possessive and tried once for each word.
"""

import re
from collections.abc import Iterator
from typing import Final

MASK: Final = "***"
LOOKAHEAD: Final = 2000
"""Characters read beyond those that are kept, so that a key which the clip would split is still recognised."""

# A variable, as in `$TOKEN`, hides nothing. The quotes are escaped where a command lies inside JSON.
VALUE: Final = r"""(?!\\?["']?\$[{(A-Z_])(?:\\?["'])?+(?P<secret>
    (?<=\\")(?!\s)(?:(?!\\").)++ | (?<=")(?!\s)(?:\\.|[^"])++ | (?<=')(?!\s)[^']++
    | (?<!["'])(?:[,)}]*+(?!\\[n"]|</)[^\s"'&;|])++)"""
_SAME_COMMAND: Final = r"[^\n|;&]{0,200}?"
_ASKS: Final = r"(?i:passw|token|secret|login|sudo\ -S)"
_LOGS_IN: Final = "(?:mysql|mariadb|mongo|sqlcmd|sshpass|login|(?:un)?zip|7z)"
_FORMAT: Final = r"(?:-\w\ |[\"']?%s(?:\\n)?[\"']?\ )?+"

_KEY_SHAPES: Final = r"""
    (?<![\w-])(?:[sprk]k[-_](?=[\w-]{0,60}\d)|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|AQ\.|ya29\.)[\w-]{16,}+
    | \bhf_[A-Za-z]{30,}+ | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b | (?<![\w-])eyJ[\w-]{8,}+\.[\w.-]++"""
_RANDOM: Final = r"(?<![A-Za-z0-9])(?=[A-Z0-9]*+[a-z])(?=[a-z0-9]*+[A-Z])(?=(?:[A-Za-z]*+\d){3})[A-Za-z0-9]{24,}+"
"""A long run of both cases and several digits. A hash has one case, and a name has few digits."""
_BY_PLACE: Final = (
    # Words that each text must hold one of, which spares most texts most searches, and the pattern.
    ("-----", r"(?P<secret>-----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY-----[^-]*+(?:-----END\ [A-Z ]{0,40}-----)?)"),
    # A URL's login. On the web either half may be the token.
    ("@", r"https?://(?!\$)(?P<secret>[^\s/\"']{1,300})@"),
    ("@", r"://(?<!ssh://)(?<!git://)(?:[^\s:/@]{0,200}+:)?+(?!\$)(?P<secret>[^\s/\"']{1,300})@"),
    ("-", r"-(?<!\S-)(?:[a-zA-Z]{0,6}u|-(?:proxy-)?user|-auth)[ =]?\\?[\"']?[^\s:\"']{1,80}+:(?!\d++\s|//)" + VALUE),
    ("cookie", r"(?i:cookie):\ (?P<secret>[^\"'\\\n]++)"),
    ("authorization", r"(?i:authorization\\?[\"']?:\ ?\\?[\"']?(?:basic|token))\ " + VALUE),
    ("bearer identified", r"(?i:\bbearer\ (?!token\b)|identified\ by\ )" + VALUE),
    # What is fed to a command that asks for a secret.
    ("echo printf", rf"\b(?:echo|printf)\ {_FORMAT}(?=[^\n|;]{{1,300}}+\|(?!\|){_SAME_COMMAND}{_ASKS}){VALUE}"),
    ("<<<", rf"{_ASKS}{_SAME_COMMAND}<<<\ ?{VALUE}"),
    # A one-letter option, in a command that logs in. A number there is a port.
    ("-p", rf"\b{_LOGS_IN}{_SAME_COMMAND}\ -[pP]\ ?+(?!-|[\d:]{{1,11}}(?!\S)){VALUE}"),
    ("-cli ldap", rf"\b(?:(?:redis|valkey)-cli{_SAME_COMMAND}\ (?:-a|(?i:auth))|ldap{_SAME_COMMAND}\ -w)\ {VALUE}"),
)

_STEMS: Final = ("key", "token", "secret", "pass", "pw", "auth", "cred", "sig", "_pat")
_NAMED: Final = rf"""(?<![\w-])(?<!</)(?=[\w-]{{0,60}}?(?i:{"|".join(_STEMS)}))(?P<name>[\w-]{{1,80}}+)
    (?: (?P<given>\\?["']?\]?(?:\ ?=(?!=)>?|:(?!:)|,\s?\\?"value\\?":)\ ?+|>) | \ (?:is\ )?+(?!-) )"""
_ALWAYS: Final = r"(?:secret|passw(?:or)?d|passphrase|credentials?|authorization|_pwd?|_pass|_pat|_auth|storepass)_"
_QUALIFIED: Final = r"(?:(?:api|access|private|secret|license|master|signing|encryption)_?key|[a-z]_?token)_"
_SOMETIMES: Final = r"(?:token|(?<![a-z])(?:key|pass|pwd|auth|sig|signature))_"
_ABOUT_ONE: Final = r"_(?:error|exception|id|file|path|dir|name|type|count|length|limit|usage|url|stdin|at|in)_$"
_NO_VALUE: Final = r"(?i:true|false|none|null|required|missing|invalid|str|string|bearer|basic|token)\b(?![\w-])"
_CODE: Final = r"[A-Za-z_.]++[(\[]|(?:self|this|process)\.|[\[{]|\W++$"
_GENERATED: Final = r"(?=[^\s\"']{12})(?=\S*\d)[\w+=-]*?(?:\d[A-Za-z]|[A-Za-z]\d)"


def masked(text: str, most: int | None = None) -> str:
    """The text with `***` for each secret. If it has more than `most` characters, their start and `...`."""
    cut = most is not None and len(text) > most + LOOKAHEAD
    text = text if most is None else text[: most + LOOKAHEAD]
    pieces, shown_from = [], 0
    for start, end in sorted(_secrets_in(text)):
        if start >= shown_from:
            pieces += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    text = "".join([*pieces, text[shown_from:]])
    return f"{text[:most]}..." if cut or (most is not None and len(text) > most) else text


def _secrets_in(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for word in re.finditer(r"[\w.-]{19,}", text, re.A):
        yield from _by_shape(text, *word.span())
    for words, place in _BY_PLACE:
        if any(word in lowered for word in words.split()):
            yield from (found.span("secret") for found in re.finditer(place, text, re.X))
    if any(stem in lowered for stem in _STEMS):
        yield from _by_name(text)


def _by_shape(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in re.compile(_KEY_SHAPES, re.X).finditer(text, start, end))
    for found in re.compile(_RANDOM).finditer(text, start, end):
        before = text[max(0, found.start() - 12) : found.start()]
        # An id says so, or begins with its kind, as in `ch_3Mml…`. A key with such a beginning is longer.
        is_id = re.search(r"(?:(?<![a-z])(?:uu)?id|I[dD])\W{1,6}(?:[a-z]++_)?$", before)
        if not (is_id or (before.endswith("_") and len(found[0]) < 32)):
            yield found.span()


def _by_name(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for found in re.finditer(_NAMED, text, re.X):
        if found.start() >= end and _names_one(found) and (value := re.compile(VALUE, re.X).match(text, found.end())):
            yield value.span("secret")
            end = value.end()


def _names_one(found: re.Match[str]) -> bool:
    """Whether a secret follows this name. The less the name and its punctuation say, the more the value must."""
    name, given, after = found["name"], found["given"], found.string[found.end() : found.end() + 60]
    words = "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower() + "_"
    value = re.match(r"""\\?["']?([^\s"']*+)""", after)[1]  # type: ignore[index]
    if re.search(_ABOUT_ONE, words) or re.match(_NO_VALUE, value) or (words == "pwd_" and value.startswith("/")):
        return False
    is_quoted = after.startswith(("'", '"', '\\"'))
    if not is_quoted and re.match(_CODE, value) and (given != "=" or name.islower()):
        return False
    is_set = name.startswith("-") or found.string.endswith("set ", 0, found.start())
    if re.search(f"{_ALWAYS}|{_QUALIFIED}", words):
        return bool(given or is_set or is_quoted or re.match(r"[^/.]*?(?:[A-Za-z]\d|\d[A-Za-z])[^.]*+\.?$", value))
    if not re.search(_SOMETIMES, words):
        return False
    if re.match(_GENERATED, value):
        return bool(given or is_set or name == "token")
    if "key_" in words:  # Most are a table's or a dictionary's, but not in the environment.
        return given == "=" and name.isupper()
    is_field = is_set or (given or " ")[0] in "\\\"'"
    return (given == "=" or (is_field and "token_" in words)) and not re.fullmatch(r"\d{1,5}\W*", value)
