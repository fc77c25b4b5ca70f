"""Who sent a request: which program, which conversation, and whether a person has just spoken."""

import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Final

from msgspec import Struct

from headway._hosts.claude_code import hook as claude_code
from headway._hosts.codex import rollout as codex
from headway._wire.fields import Row, decoded, is_set, label, text_of
from headway._wire.request import Call, Step

_CREDENTIALS: Final = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_OPENCLAW: Final = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
_SUMMARY_REQUESTS: Final = (
    "You are performing a CONTEXT CHECKPOINT",  # Codex
    "CRITICAL: Respond with TEXT ONLY",  # Claude Code
    "Here is the conversation so far",  # opencode
)
_NUDGES: Final = (
    "Stop hook feedback:",  # Claude Code
    "Continue if you have next steps",  # opencode
    "[ERROR] You did not use a tool in your previous response!",  # Cline and its forks
)
_EVENTS: Final = ("<system-reminder>", "<task-notification>")  # Claude Code
_HOSTS_OWN: Final = (
    *_SUMMARY_REQUESTS,
    *_NUDGES,
    *_EVENTS,
    _OPENCLAW,
    "<environment_context>",  # Codex
    "Another language model started",  # Codex
    "This session is being continued",  # Claude Code
    "What did we do so far?",  # opencode
    "<session_context>",  # Gemini CLI
    "<environment_details>",  # Cline
)
"""How the user messages that a host writes itself begin."""
_INTERRUPTED: Final = "[Request interrupted by user"
_REMINDERS: Final = "\n\n<system-reminder>\n"
_VERCEL: Final = re.compile(r"\bai-sdk[/-]provider-utils/(\d+)")
"""Its version 5 goes with version 7 of the SDK, which names itself only in some requests."""


class Client(Struct):
    scope: str
    """Stands for the API key, so that no state is shared between two."""
    conversation: str | None = None
    agent: str | None = None
    turn: str | None = None
    survives_renaming: bool = False
    """Whether it answers a call to a tool that it lacks with an error, and goes on."""
    refers_to_items: bool = False
    """Whether it will send the ids of this response's items in place of the items."""
    is_aside: bool = False
    """Whether the request is for a summary or the like, and no step of the turn."""
    cleaned: Callable[[object], str] = text_of
    """A result without what the program adds to it."""
    is_codex: bool = False

    def is_wait(self, call: Call) -> bool:
        """Codex sits out a running command with calls that are all alike, and often all get nothing."""
        if not self.is_codex:
            return False
        if call.tool == "exec":
            return codex.script_waits(text_of(call.args))
        args = decoded(call.args) if call.tool in ("write_stdin", "wait") else None
        return isinstance(args, dict) and not args.get("chars")

    def seconds_waited(self, call: Call, result: object) -> float | None:
        """None for a call that is no wait, or that failed before it could wait."""
        return codex.seconds_taken(result) if self.is_wait(call) else None


def client_of(headers: Mapping[str, str], body: Row, steps: list[Step], key: str = "") -> Client:
    """The headers' names are in lower case. `key` is any credential that is not among them."""
    secret = "\n".join([key, *(headers.get(name, "") for name in _CREDENTIALS)])
    client = Client("proxy-" + sha256(secret.encode("utf-8", "surrogateescape")).hexdigest()[:24])
    program, latest = headers.get("user-agent", ""), _texts(steps[-1])
    client.is_aside = any(text.startswith(_SUMMARY_REQUESTS) for text in latest)
    if isinstance(turn := decoded(headers.get("x-codex-turn-metadata")), dict):
        client.conversation, client.turn = headers.get("thread-id"), label(turn.get("turn_id"))
        client.is_aside |= turn.get("request_kind", "turn") != "turn"
        client.survives_renaming, client.is_codex, client.cleaned = True, True, codex.cleaned
    elif session := headers.get("x-claude-code-session-id"):
        client.conversation, client.agent = session, headers.get("x-claude-code-agent-id")
        client.survives_renaming, client.cleaned = True, _from_claude_code
    elif program.startswith("opencode/"):
        client.conversation, client.survives_renaming = headers.get("x-session-id"), True
    elif vercel := _VERCEL.search(program):
        client.survives_renaming = int(vercel[1][:4]) >= 5
    elif any(text.startswith(_OPENCLAW) for text in latest):
        client.survives_renaming = True
    client.refers_to_items = "ai-sdk" in program and "input" in body and body.get("store") is not False
    stored = body.get("conversation")
    client.conversation = (
        headers.get("x-headway-conversation")
        or client.conversation
        or label(stored.get("id") if isinstance(stored, dict) else stored)
    )
    client.agent = headers.get("x-headway-agent") or client.agent
    client.turn = headers.get("x-headway-turn") or client.turn
    if not (body.get("tools") or client.turn or stored or "x-headway-conversation" in headers):
        client.conversation = client.agent = None  # A title, say, which is asked for under the session's id.
    return client


def prompt_in(step: Step) -> str | None:
    """What a person said after this step. Text straight after a result is the host's, unless it tells of one."""
    texts = _texts(step)
    if step.results and not any(text.startswith(_INTERRUPTED) for text in texts):
        return None
    return "\n".join(text for text in texts if not text.startswith(_HOSTS_OWN)) or None


def brings_event(step: Step) -> bool:
    """Whether the host has woken the agent with news, as when a background job ends."""
    texts = _texts(step)
    if step.results:
        return any("<task-notification>" in text for text in texts)
    return any(text.startswith(_EVENTS) for text in texts) and not any(
        nudge in text for text in texts for nudge in _NUDGES
    )


def _texts(step: Step) -> list[str]:
    texts = []
    for message in step.messages:
        if not is_set(message.get("synthetic")):
            content = message.get("content")
            blocks = content if isinstance(content, list) else [{"text": text_of(content)}]
            texts += [text_of([block]).lstrip() for block in blocks if block.get("type") != "tool_result"]
    return texts


def _from_claude_code(result: object) -> str:
    """It appends reminders to a result, such as the tokens that are left."""
    text = text_of(result)
    return claude_code.cleaned(text.partition(_REMINDERS)[0] if text.endswith("</system-reminder>") else text)
