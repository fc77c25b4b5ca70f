"""Who sent a request: which program, which conversation, and whose sub-agent."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Final

from msgspec import Struct

from headway._hosts.claude_code import hook as claude_code
from headway._hosts.codex import rollout as codex
from headway._wire.fields import decoded, label, text_of
from headway._wire.request import Call

_CREDENTIALS: Final = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_REMINDERS: Final = "\n\n<system-reminder>\n"
_VERCEL: Final = re.compile(r"\bai-sdk[/-]provider-utils/(\d+)")
"""Its version 5 goes with version 7 of the SDK, which names itself only in some requests."""


class Client(Struct):
    scope: str
    """Stands for the API key, so that no state is shared between two."""
    host: str | None = None
    """As in `_wire.senders`."""
    conversation: str | None = None
    agent: str | None = None
    parent: str | None = None
    """The conversation that started this one."""
    turn: str | None = None
    is_declared: bool = False
    """Whether the conversation's name holds for every request that has it, and not only for the agent's own steps."""
    survives_renaming: bool = False
    """Whether it answers a call to a tool that it lacks with an error, and goes on."""
    refers_to_items: bool = False
    """Whether it sends the ids of a stored response's items in place of the items."""
    is_aside: bool = False
    """Whether the request is for a summary or the like, and no step of the turn."""

    def cleaned(self, result: str) -> str:
        """A result without what the program adds to it."""
        if self.host == "claude-code":  # It appends reminders, such as the tokens that are left.
            bare = result.partition(_REMINDERS)[0] if result.endswith("</system-reminder>") else result
            return claude_code.cleaned(bare)
        return codex.cleaned(result) if self.host == "codex" else result

    def is_wait(self, call: Call) -> bool:
        """Codex sits out a running command with calls that are all alike, and often all get nothing."""
        if self.host != "codex":
            return False
        if call.tool == "exec":
            return codex.script_waits(text_of(call.args))
        args = decoded(call.args) if call.tool in ("write_stdin", "wait") else None
        return isinstance(args, dict) and not args.get("chars")

    def seconds_waited(self, call: Call, result: str) -> float | None:
        """None for a call that is no wait, or that failed before it could wait."""
        return codex.seconds_taken(result) if self.is_wait(call) else None


def client_of(headers: Mapping[str, str], key: str = "") -> Client:
    """The headers' names are in lower case. `key` is any credential that is not among them."""
    secret = "\n".join([key, *(headers.get(name, "") for name in _CREDENTIALS)])
    client = Client("proxy-" + sha256(secret.encode("utf-8", "surrogateescape")).hexdigest()[:24])
    program = headers.get("user-agent", "")
    if isinstance(turn := decoded(headers.get("x-codex-turn-metadata")), dict):
        client.host, client.conversation, client.turn = "codex", headers.get("thread-id"), label(turn.get("turn_id"))
        client.parent = headers.get("x-codex-parent-thread-id")
        client.is_aside = turn.get("request_kind", "turn") != "turn"
    elif session := headers.get("x-claude-code-session-id"):
        client.host, client.conversation, client.agent = "claude-code", session, headers.get("x-claude-code-agent-id")
    elif program.startswith("opencode/"):
        client.host, client.conversation = "opencode", headers.get("x-session-id")
        client.parent = headers.get("x-parent-session-id")
    vercel = _VERCEL.search(program)
    client.survives_renaming = bool(client.host or (vercel and int(vercel[1][:4]) >= 5))
    client.refers_to_items = "ai-sdk" in program
    if declared := headers.get("x-headway-conversation"):
        client.conversation, client.parent = declared, None
    client.agent = headers.get("x-headway-agent") or client.agent
    client.parent = client.conversation if client.agent else client.parent
    client.turn = headers.get("x-headway-turn") or client.turn
    client.is_declared = bool(declared or client.turn)
    return client
