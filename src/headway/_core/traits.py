"""What an outcome's words say. Only its two ends are read, and for a failure mostly its opening,
since a file or a page that merely mentions an error has not failed.
"""

import re
from collections.abc import Callable
from typing import Final

from headway._core.noise import unescaped

# The values are stored.
FAILED: Final = 1
UNFINISHED: Final = 2
NO_SUCH_TOOL: Final = 4
TELLING: Final = 8
"""It says enough that getting it twice is no coincidence: it is not empty, and not a bare receipt."""
UNPARSED: Final = 16
"""The shell could not read the command, or someone forbade it, so none of it ran."""
STAMPED: Final = 32
"""It says how long the call took, or which request it was, so no two are quite alike."""

ENVELOPE: Final = frozenset(
    b"output stdout stderr result results text content type data value response message status success error "
    b"code exit exit_code returncode return command process completed exited with null none true false empty "
    b"annotations no ok wall time chunk id original token count".split()
)
"""Words that hosts wrap around any answer."""

_OPENING: Final = 160
_FORBIDDEN = rb"(?:denied|blocked) by |user (?:rejected|denied|declined)|is not (?:allowed|permitted)"
_FAILURE = (
    rb"traceback \(most|error(?::| -| in | executing| occurred|\": ?[\"{]\w)|exception:|fatal:|usage:"
    rb"|\"(?:ok|success)\": ?false|\"status\": ?\"(?:error|failed|blocked|denied)|failed to |unable to "
    rb"|not found|no such file|permission denied|syntax error|invalid |cannot |could not |" + _FORBIDDEN
)
_EXIT_STATUS = rb"(?:exit(?:ed with)?[ _](?:code|status)|return[ _]?code)[\":=> ]{1,3}-?[1-9]"
_BUSY = (
    rb"(?:queued|\w{0,20}in.progress"
    rb"|(?:runn|pend|process|wait|start|work|build|creat|deploy|provision|initializ|generat)ing)"
)
_UNFINISHED = (
    rb"(?:still |(?:status|state|phase)[\"':= ]{1,5})%b|no new output|process running"
    rb"|not (?:yet )?(?:ready|finished)|\"(?:done|ready|finished)\": ?false|check (?:back|again)"
    rb"|(?:\t|  )(?:container|pod)?%b(?:\t|  | \d)" % (_BUSY, _BUSY)  # In a table.
)
_SHORT: Final = 100
_UNFINISHED_IF_SHORT = rb"(?:^\W{0,4}|\bis )%b\W{0,4}$|in.progress|ing\.\.\.|\d%% (?:complete|done)|\beta\b" % _BUSY
_NO_SUCH_TOOL = (
    rb"(?:unknown|no such|unavailable|unrecognized) (?:tool|function)|is not a valid tool"
    rb"|no tool (?:with that name|named)"
    rb"|tool (?:named )?(?:\S{1,100} )?(?:is |was )?(?:not found|not available|not registered|does not exist)"
)
_RECEIPT = rb"success|\b(?:done|\w{2,20}ed|sent|set|written)\b|\b(?:no|0) (?:\w{1,20} ){0,4}(?:found|match|result)"
_PLAIN_NO = rb"(?:command|process) failed with exit (?:code|status) 1\.?"
"""With no output, this is how `grep` and `test` say no."""


def readable_ends(text: bytes) -> bytes:
    return unescaped(text if len(text) <= 500 else text[:250] + b"\n" + text[-250:])


def _failed(ends: bytes, error: bool) -> object:
    return error or re.search(_FAILURE, ends[:_OPENING]) or _bad_exit(ends) or _no_such_tool(ends, error)


def _bad_exit(ends: bytes) -> object:
    return (b"code" in ends or b"status" in ends) and re.search(_EXIT_STATUS, ends)


def _unfinished(ends: bytes, error: bool) -> object:
    hint = len(ends) <= _SHORT and re.search(_UNFINISHED_IF_SHORT, ends)
    return (hint and not _failed(ends, error)) or re.search(_UNFINISHED, ends)


def _no_such_tool(ends: bytes, error: bool) -> object:
    return (b"tool" in ends or b"function" in ends) and re.search(_NO_SUCH_TOOL, ends[:_OPENING])


def _unparsed(ends: bytes, error: bool) -> object:
    return re.search(rb"sh: .{0,40}(?:syntax error|unexpected eof)|" + _FORBIDDEN, ends[:_OPENING])


def _stamped(ends: bytes, error: bool) -> object:
    return re.search(rb"duration|elapsed|took|latency|wall time|request.?id", ends)


def _telling(ends: bytes, error: bool) -> object:
    if len(ends) <= _SHORT and re.fullmatch(_PLAIN_NO, ends.strip()):
        return False
    words = len(set(re.findall(rb"[a-z_]{2,}|[\xc2-\xef][\x80-\xbf]++", ends)) - ENVELOPE)
    if words >= 20 or (words and _failed(ends, error)):
        return True
    if words >= 6 and b'":' in ends:  # JSON has its keys even when empty.
        words -= len(set(re.findall(rb'"([a-z_]{2,40}+)":', ends)) - ENVELOPE)
    return words >= 6 and not re.search(_RECEIPT, ends[:_OPENING].replace(b'"success"', b""))


READERS: Final[dict[int, Callable[[bytes, bool], object]]] = {
    FAILED: _failed,
    UNFINISHED: _unfinished,
    NO_SUCH_TOOL: _no_such_tool,
    TELLING: _telling,
    UNPARSED: _unparsed,
    STAMPED: _stamped,
}
