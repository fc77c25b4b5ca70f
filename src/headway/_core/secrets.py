"""Hides keys and passwords in a command before it is logged or shown. It goes by their usual shapes, so it can miss."""

import re
from typing import Final

_MASK: Final = "***"
_LOOKAHEAD: Final = 2000
"""Characters read beyond those that are kept, so that a key which the clip would split is still recognised."""

_NAME: Final = r"(?:key|token|secret|pass(?:word|wd|phrase)?|(?<=_)pwd|auth|credentials?|signature|sig|cookie)"
# A value that is only a variable, as in `$TOKEN`, hides nothing, and masking it would keep `allow --always` from it.
_VALUE: Final = r"""(?!\\?["']?\$[{(A-Z_])(?:\\?"[^"]*+"?|'[^']*+'?|[^\s"'&;|]++)"""
_SCHEME: Final = r"(?:bearer|basic|token)"
_AFTER_A_LABEL: Final = (
    rf"(?i:(?:authorization\\?[\"']?: ?\\?[\"']?(?:{_SCHEME} )?+|\bbearer ))",
    rf"(?i:{_NAME}\\?[\"']?(?: ?=|:(?!:)) ?+)",  # NAME=value, "name": "value", X-Api-Key: value
    rf"(?i:(?<!\S)--?(?:[\w-]{{0,40}}?[-_])?(?:api)?{_NAME} (?!-)|\bset \w{{1,40}}_(?:key|token|secret|password) )",
    r"(?<!\S)(?:-u|--user)[ =]?[\"']?[^\s:\"']{1,80}+:(?!\d+\s)",
    r"\b(?:mysql\w*|mariadb)\b[^\n|;&]{0,200}? -p(?=\S)",
    r"\b(?:sshpass|login)\b[^\n|;&]{0,200}? -p ?",
    r"\bredis-cli\b[^\n|;&]{0,200}? -a ",
)
_BY_SHAPE: Final = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*+(?:-----END [A-Z ]{0,40}-----)?",
    r"\b(?:[sprk]k[-_](?=[\w-]{0,60}\d)|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_(?!config)|pypi-|AIza)[\w-]{16,}+",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}+\.[\w.-]++",
    # Any other long run of both cases and several digits. A hash has one case, and a name has few digits.
    r"(?<![A-Za-z0-9])(?=[A-Z0-9]*+[a-z])(?=[a-z0-9]*+[A-Z])(?=(?:[A-Za-z]*+\d){3})[A-Za-z0-9]{24,}+",
)


def masked(text: str, most: int | None = None) -> str:
    """The text with `***` for each secret. If it has more than `most` characters, their start and `...`."""
    cut = most is not None and len(text) > most + _LOOKAHEAD
    text = text if most is None else text[: most + _LOOKAHEAD]
    text = re.sub("|".join(_BY_SHAPE), _MASK, text)
    text = re.sub(r"(://[^\s:/@]{0,200}+:)[^\s/]{1,200}@", rf"\1{_MASK}@", text)
    text = re.sub(r"(?i)(cookie: )[^\"'\n]++", rf"\1{_MASK}", text)
    text = re.sub(f"({'|'.join(_AFTER_A_LABEL)}){_VALUE}", rf"\1{_MASK}", text)
    return f"{text[:most]}..." if cut or (most is not None and len(text) > most) else text
