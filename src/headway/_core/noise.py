"""What differs between two outcomes without meaning anything.

Every quantifier here is bounded, or possessive from the start of a word, so each pass is linear.
A match takes in the separator before it: `re` skips ahead to a leading character class, but must try a
lookbehind at every byte. The patterns are compiled on first use, as most hook processes never need them.
"""

import re
from typing import Final

_VALUE: Final = rb"""\[?["']?[\w.:+=/-]{1,128}+"""
_ASSIGNED: Final = rb"""["']?[ ]?[:=][ ]{0,2}""" + _VALUE
_NUMBER: Final = rb"\d{1,20}+(?:\.\d{1,20}+)?"

_DIGIT_LED: Final = b"|".join(
    [
        rb"\d{4}[-/]\d\d[-/]\d\d[t ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)?z?",
        rb"\d{1,3}+:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?!\d)",
        rb"1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\d)",  # Unix time, in seconds down to nanoseconds.
        rb"0x[0-9a-f]{6,16}\b",
        rb"(?:\d{1,4}+[hm] ?){0,2}%b ?(?:[nmu]?s|\xc2\xb5s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?)\b" % _NUMBER,
        rb"\d{1,9}+(?:st|nd|rd|th)? (?:times?|attempts?|retries|tries)\b(?![=:]\S)",
    ]
)
_KEYED: Final = b"|".join(
    [
        rb"(?:request|req|trace|span|correlation|chunk|call|event|ray|run|invocation|execution)"
        rb"""[ _-]?id\b["']?[ ]?[:=#]?[ ]{0,2}""" + _VALUE,
        rb"(?:nonce|etag|ts|timestamp|idempotency_?key|sent_?at|created_?at|updated_?at|delivered_?at)" + _ASSIGNED,
        rb"(?:elapsed|duration|latency|uptime|took|waited|runtime|time|retry.?after)[a-z_]{0,12}+[\"':= ]{1,4}"
        + _NUMBER,
        rb"line \d{1,12}+:",  # A shell that lasts counts the commands that it has been given.
        rb"(?:pid|ppid|pgid|(?:attempt|retry|retries|try|poll|repeat)s?(?:_?count)?)[\"':=# ]{1,4}\d{1,12}+",
    ]
)
_RANDOM: Final = (
    rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    rb"|(?<==)[\w-]{24,}+"  # A token in a URL.
    rb"|(?=[a-z0-9]{8,64}+(?![a-z0-9]))"
    rb"(?:[a-z]*+\d++[a-z]++\d[a-z0-9]*+|(?=\d*+[a-f])[0-9a-f]++(?![a-z]))"
)
_WORD: Final = rb"(?=[a-z_-]{0,40}+\d)(?:(?=\d)(?:%b)|%b)|(?=[a-z]{2})(?:%b)" % (_DIGIT_LED, _RANDOM, _KEYED)
_PLAIN_WORD: Final = rb"[a-z]++(?:[(.,/)\n]| [b-hj-z])"  # Most are, and this one test spares them all the others.
_ANYWHERE: Final = rb"[^a-z0-9\n](?=[a-z0-9])(?!%b)(?:%b)" % (_PLAIN_WORD, _WORD)
# In a receipt every id is new and means nothing, but for those that say where it went.
_IN_RECEIPTS: Final = (
    rb"([^a-z0-9](?:to|recipient|route|channel|chat|target|user|account|thread)(?:_?id)?%b)" % _ASSIGNED
    + rb"|(?:ids?|receipt|file_?key)%b|(?:#| id )[\w-]{1,64}+|(?<=[a-z])/\d{1,20}+(?!\S)|%b" % (_ASSIGNED, _ANYWHERE)
)
# Where a failure struck, and the arguments that it quotes back. In any other answer these are news.
_IN_FAILURES: Final = (
    rb"[^a-z0-9](?:(?:line|column|char|position|offset)[\"':=# ]{1,4}\d{1,12}+|tmp\.?\w{6,12}+"
    rb"|(?:kwargs|arguments|input_value)[:=\s]{1,4}\{[^{}]*+\})"
)
_STEP_COUNTER: Final = rb"step[\"':=# ]{1,4}\d{1,6}+"
_PAGE_BYTES: Final = 300
_DIGITS_AS_LETTERS: Final = bytes.maketrans(b"0123456789", b"qrstuvwxyz")


def unescaped(text: bytes) -> bytes:
    """In lower case, and with the line ends and quotes of any text inside JSON."""
    return text.replace(b"\\n", b"\n").replace(b'\\"', b'"').lower()


def quieten(text: bytes, *, receipt: bool, failure: bool) -> bytes:
    """The text in lower case, without its noise."""
    text = b" " + unescaped(text).replace(b"\n", b"\n ")
    quiet = re.sub(_IN_RECEIPTS, _address_as_word, text) if receipt else re.sub(_ANYWHERE, b" ", text)
    if failure:
        quiet = re.sub(_IN_FAILURES, b" ", quiet)
    # One beside a whole page counts the agent's steps. Alone, or line after line, it is a job's progress.
    if len(quiet) > _PAGE_BYTES and len(set(re.findall(_STEP_COUNTER, quiet))) == 1:
        quiet = re.sub(_STEP_COUNTER, b"", quiet)
    # When nothing else is there, the id or the time is the answer.
    return quiet if receipt or re.search(rb"[a-z\x80-\xff]", quiet) else text


def _address_as_word(match: re.Match[bytes]) -> bytes:
    """Nothing for an id. An address becomes one word, so that another address counts as a new word."""
    return b" %b " % match[1].translate(_DIGITS_AS_LETTERS, b"\"'[ _.:+=/-") if match[1] else b" "
