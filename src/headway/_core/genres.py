"""Tells prose from code, data and drawings, by a sample of a response's text."""

import re

_PROSE_WORDS = 30  # Moves in a game and lists of labels have fewer different words than this, and soon no new phrases.
_WIDEST_CELL = 60  # On average. Prose has a cell border or a JSON key less often.
_LONGEST_CODE_LINE = 200  # Likewise for an indented line, a snake_case name or a closing tag.
_DRAWING_MARKS = 4  # A drawing has more marks than this on a line.

# As in `12.` or `7.1`, but not a decimal in a row of data.
_LIST_NUMBER = r"\n[ \t]{0,8}(?:\d{1,4}[.)](?!\d+[,;\t]|\d{3})[\d.]{0,8}|\d{0,4}\Z)"
# The limits on length chop scripts that have no spaces into pieces about as telling as words.
WORD = re.compile(_LIST_NUMBER + r"|\w{1,10}[^\w\s]{0,4}|[^\w\s]{1,10}")
NUMBER = re.compile(r"\d+")

_ESCAPED_BREAK = re.compile(r"\\n(?![a-z])")  # Not LaTeX's `\neq`.
_VALUE = re.compile(r"""0x[\da-f]+|\d[fl]?|null|none|nil|nan|n/a|true|false|"[^"\s]*"|'[^'\s]*'|\\[nt]""", re.I)
_SEPARATOR = re.compile(r"[-\s.,;:|&\\()\[\]{}]")
_CELL_BORDER = re.compile(r"""[|│](?=[\s|:-])|\t|[,;](?=\S)|["'], ["']|</(?:t[dhr]|div|span|li)>""")
_SIGN_OF_CODE = re.compile(r"\n  +[^-*\d\s]|\n \* |[^\W_]_[^\W_]|</")
_KEY = re.compile(r"""["']: """)
_SENTENCE_END = re.compile(r"[.?!] \D|[。？！।]")  # noqa: RUF001


def density(text: str) -> float:
    """How much a character says, beside an ASCII one: about twice as much in Chinese or Japanese."""
    return (1 + len(text.encode("utf-8", "replace")) / len(text)) / 2


def is_rows(sample: str) -> bool:
    """Whether this is a table, CSV or markup."""
    return len(_CELL_BORDER.findall(sample)) * _WIDEST_CELL >= len(sample)


def is_json(sample: str) -> bool:
    return len(_KEY.findall(sample)) * _WIDEST_CELL >= len(sample)


def _is_data(sample: str) -> bool:
    return is_rows(sample) or is_json(sample)


def is_values(sample: str) -> bool:
    """Whether this is only numbers and other literals, as in an array filled with zeros."""
    # The sample may begin and end in the middle of a value.
    middle = len(sample) // 2
    start, end = sample.find(",", 0, middle) + 1, sample.rfind(",", middle) + 1
    rest, values = _VALUE.subn("", sample[start : end or None])
    return values > 0 and len(_SEPARATOR.sub("", rest)) < 12


def is_numbered(sample: str) -> bool:
    return len(re.findall(_LIST_NUMBER, sample)) > 1


def is_drawing(sample: str) -> bool:
    return 0 < sample.count("\n") * _DRAWING_MARKS < len("".join(sample.split()))


def is_prose(sample: str) -> bool:
    if _is_data(sample) or len(_SIGN_OF_CODE.findall(sample)) * _LONGEST_CODE_LINE >= len(sample):
        return False
    return len(set(WORD.findall(NUMBER.sub("", sample)))) >= _PROSE_WORDS


def is_one_line(sample: str) -> bool:
    return "\n" not in sample and not _ESCAPED_BREAK.search(sample)


def has_sentences(sample: str) -> bool:
    return bool(_SENTENCE_END.search(sample)) and not _is_data(sample)
