"""Tells prose from code, data, logs and drawings, by a sample of a response's text."""

import re

_PROSE_WORDS = 30  # Moves in a game and lists of labels have fewer different words than this, and soon no new phrases.
_WIDEST_CELL = 60  # On average. Prose has a cell border or a JSON key less often.
_LONGEST_CODE_LINE = 200  # Likewise for an indented line, a snake_case name or a closing tag.
_FEWEST_REMARKS = 3  # Two are answers: "Yes." "No."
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
_BOX = re.compile(r"[\u2500-\u25ff\u2800-\u28ff\u2b1b\u2b1c]|(?m:^ *([^\w\s]) {3,}\1$)")
_INDENTED = re.compile(r"(?: {4}|\t)\s*+\w(?<!\d)|$")
_MARKUP = re.compile(r"<[\w.:-]+ [\w:@-]+=|/>|[^>\s]</\w")
# Base64 or hex, perhaps wrapped. A laugh that runs on has no capital, digit or slash.
_ENCODED = re.compile(r"(?=.*[A-Z\d/]|[a-f\s]*$)\S{0,80}(?:\s*[A-Za-z\d+/\\]{40,}+)++\s*\S{0,80}", re.S)
# What a program prints, or a writer sets apart from their own words.
_QUOTED_LINE = re.compile(
    r"""(?mx) ^(?: \ {0,3}> | \s*+at\ \S+\ ?[.(/] | \ +File\ "                                 # A quote, or a stack.
      | [-*\ `]{0,4} (?: \[[^\]\n]{2,40}\] | [a-z][\w./-]*+(?:\[\d+\])?:\  )                   # Who printed it.
      | .{0,40}? (?: \d\d:\d\d:\d\d | \d{4}[-/]\d\d[-/]\d\d | \d\.\d+\.\d+\.\d | \.[a-z]{1,4}:\d  # When or where.
                 | \b[a-z_.]{2,}=\S | \b[A-Z]{3,8}[]:!] | (?:^|\ )[A-Z]{4,8}\ \W*\w+[^A-Z\s] ) )   # A field or a level.
    """
)
_STOPS = ".?!…。？！।؟۔"  # noqa: RUF001
_REMARK = re.compile(rf"\w[^\n{_STOPS}]*+(?:\.(?=\w)[^\n{_STOPS}]*+)*+[{_STOPS}]?")
_LABEL = re.compile(r""",?(["'])([^\W\d][^"']*+)\1""")
_SENTENCE_END = re.compile(r"[.?!] \D|[。？！।]")  # noqa: RUF001


def density(text: str) -> float:
    """How much a character says, beside an ASCII one: about twice as much in Chinese or Japanese."""
    return (1 + len(text.encode("utf-8", "replace")) / len(text)) / 2


def is_rows(sample: str) -> bool:
    """Whether this is a table, CSV or markup."""
    return len(_CELL_BORDER.findall(sample)) * _WIDEST_CELL >= len(sample)


def is_json(sample: str) -> bool:
    return len(_KEY.findall(sample)) * _WIDEST_CELL >= len(sample)


def is_values(sample: str) -> bool:
    """Whether this is only numbers and other literals, as in an array filled with zeros."""
    # The sample may begin and end in the middle of a value.
    middle = len(sample) // 2
    start, end = sample.find(",", 0, middle) + 1, sample.rfind(",", middle) + 1
    rest, values = _VALUE.subn("", sample[start : end or None])
    return values > 0 and len(_SEPARATOR.sub("", rest)) < 12


def is_material(sample: str) -> bool:
    """Whether this is shown rather than said: rows, markup, a log, a quotation, a box or encoded bytes."""
    if is_rows(sample) or _ENCODED.fullmatch(sample):
        return True
    lines = sum(map(bool, sample.split("\n")[1:]))  # The first is only the end of one.
    marked = max(len(pattern.findall(sample, 1)) for pattern in (_QUOTED_LINE, _BOX, _MARKUP))
    return marked * 3 >= max(lines, 4)


def is_json_lines(sample: str) -> bool:
    return sample.count("}\n{") >= sample.count("\n") - 1 > 0


def is_indented(sample: str) -> bool:
    """Whether every line is set in, as Markdown quotes code without a fence."""
    return all(map(_INDENTED.match, lines := sample.split("\n")[1:-1])) and bool(lines)


def is_numbered(sample: str) -> bool:
    return len(re.findall(_LIST_NUMBER, sample)) > 1


def is_drawing(sample: str) -> bool:
    return 0 < sample.count("\n") * _DRAWING_MARKS < len("".join(sample.split()))


def has_box(sample: str) -> bool:
    return _BOX.search(sample) is not None


def is_prose(sample: str) -> bool:
    if is_material(sample) or is_json(sample) or len(_SIGN_OF_CODE.findall(sample)) * _LONGEST_CODE_LINE >= len(sample):
        return False
    return len(set(WORD.findall(NUMBER.sub("", sample)))) >= _PROSE_WORDS


def chatter_in(sample: str) -> set[str]:
    """The few short sentences that take turns in it. Moves in a game do too, but are all made from one template."""
    said = _REMARK.findall(sample)[1:-1]
    remarks = set(said)
    if not _FEWEST_REMARKS <= len(remarks) <= len(said) * 2 / 3 or is_numbered(sample) or is_material(sample):
        return set()
    lengths = sorted(map(len, remarks))
    templated = len({remark[0] for remark in remarks}) == 1 and lengths[-1] < 1.5 * lengths[0]
    ended = sum(remark[-1] in _STOPS for remark in remarks)
    return remarks if ended * 2 > len(remarks) and not templated and not is_json(sample) else set()


def alternates_labels(unit: str) -> bool:
    """Whether this unit of a cycle is a few different labels in a flat list. One label alone is filler."""
    start = unit.find(",")
    unit = unit[start:] + unit[:start]
    labels = {label for _, label in _LABEL.findall(unit)}
    return len(labels) > 1 and not _LABEL.sub("", unit) and unit.count(",") >= len(labels)


def is_one_line(sample: str) -> bool:
    return "\n" not in sample and not _ESCAPED_BREAK.search(sample)


def has_sentences(sample: str) -> bool:
    return bool(_SENTENCE_END.search(sample)) and not (is_rows(sample) or is_json(sample))
