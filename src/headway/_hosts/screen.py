"""The one line that tells a person of a refusal or a stop. It never quotes a tool's output."""

from typing import Final

from headway._core.messages import MARK, final_line
from headway._core.policy import Wording
from headway._core.secrets import masked
from headway._core.verdict import Verdict

_MOST_CHARACTERS: Final = 60
_TELLING_ARGUMENTS: Final = ("file_path", "filePath", "path", "url", "pattern", "query")


def line(
    wording: Wording,
    verdict: Verdict,
    tool: str | None = None,
    args: object = None,
    overrule: str | None = "headway allow",
    *,
    why: bool = True,
    stopped: str = "The turn is ended",
) -> str:
    """Without `why`, for a host that shows the refusal's own text too, the rule's name stands for the reason.

    `stopped` is for a host that cannot end a turn. With no tool there is no call to allow, as after a loop in text.
    """
    if verdict.action == "stop" and wording.final:
        return final_line(wording, verdict)
    what = "Refused" if verdict.action == "refuse" else f"{stopped} at" if tool else stopped
    subject = f" `{_subject(tool, args)}`" if tool else ""
    reason = f": {plain(verdict.reason or '')}" if why else f" ({verdict.rule})"
    way_out = f" To overrule: {overrule}" if tool and overrule and verdict.rule != "budget" else ""
    return f"{MARK}{what}{subject}{reason}.{way_out}"


def _subject(tool: str, args: object) -> str:
    """The shell command, or else the tool and what it was used on."""
    given = args if isinstance(args, dict) else {}
    command = given.get("command")
    if not isinstance(command, str) or tool == "apply_patch":
        command = f"{tool} {next((given[name] for name in _TELLING_ARGUMENTS if name in given), '')}"
    return plain(masked(command.strip(), _MOST_CHARACTERS))


def plain(text: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    return "".join(character if character.isprintable() else "?" for character in " ".join(text.split()))
