"""What a script of Codex's code mode did, where the rollout has only its text and its output."""

import json
import re
from typing import Final

from headway._wire.fields import Row, decoded

_TOOL: Final = re.compile(r"\btools\.(\w+)\s*\(")
_STRING: Final = r'"(?:[^"\\]|\\.)*"'
_FIELD: Final = rf'\s*"?(\w+)"?\s*:\s*({_STRING}|\d+|true|false)\s*,?'
_LITERAL: Final = re.compile(rf"\s*\{{((?:{_FIELD})*+)\s*\}}\s*\)")


def only_call(script: str) -> tuple[str, Row]:
    """The tool and arguments of a script that does one plain thing. Any other script is a call to `exec`."""
    calls = list(_TOOL.finditer(script))
    if any(call[1] == "apply_patch" for call in calls):
        return "apply_patch", {"command": script}
    if len(calls) == 1 and (literal := _LITERAL.match(script, calls[0].end())):
        try:
            return calls[0][1], {name: json.loads(value) for name, value in re.findall(_FIELD, literal[1])}
        except ValueError:  # An escape that only JavaScript has.
            pass
    return "exec", {"code": script}


def command_result(printed: str) -> Row:
    """The result of `exec_command` or `write_stdin`, if a script printed all of it."""
    result = decoded(printed) if '"wall_time_seconds"' in printed else None
    return result if isinstance(result, dict) and isinstance(result.get("output"), str) else {}
