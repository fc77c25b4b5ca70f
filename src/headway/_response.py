"""The watch on one model response: it reads the text as it comes, and tells the conversation of a cut or a reply."""

from collections.abc import Callable
from typing import Final, Literal

from headway._core.referee import Decision
from headway._core.text import TextWatch
from headway._core.verdict import Verdict
from headway._updates import Change, ConversationBase, as_given

_ALLOW: Final = Verdict("allow", "")


class Response:
    """Made by `Conversation.response`. It touches no store until it cuts or ends."""

    def __init__(self, chat: ConversationBase, finished: bool = False) -> None:
        guard = chat._guard
        self._chat, self._watch = chat, TextWatch()
        self._cuts = not (guard._off or finished) and guard._referee.watches("text_repeat")
        self._reads = self._cuts or (not guard._off and guard._referee.watches("reply_repeat"))
        self._final: Verdict | None = None

    def feed(self, text: str, kind: Literal["text", "reasoning", "arguments"] = "text") -> Verdict:
        """Take the next piece. The action is "stop" once the response should be cut."""
        if change := self._read(text, kind):
            self._final = self._chat._deliver(self._chat._apply("a cut", as_given, *change), None)
        return self._final or _ALLOW

    async def afeed(self, text: str, kind: Literal["text", "reasoning", "arguments"] = "text") -> Verdict:
        if change := self._read(text, kind):
            self._final = await self._chat._adeliver(await self._chat._aapply("a cut", as_given, *change), None)
        return self._final or _ALLOW

    def end(self) -> Verdict:
        """Judge a response that made no call."""
        if self._final is None:
            self._final = self._chat._deliver(self._chat._apply("a reply", self._ending), None)
        return self._final

    async def aend(self) -> Verdict:
        if self._final is None:
            self._final = await self._chat._adeliver(await self._chat._aapply("a reply", self._ending), None)
        return self._final

    def _read(self, text: str, kind: str) -> tuple[Callable[..., Decision], int] | None:
        if not self._reads or self._final is not None:
            return None
        try:
            offset = self._watch.feed(text, kind)
        except Exception as error:
            self._chat._guard._faults.report("a response", error)
            self._final = _ALLOW  # Part of it was missed, so it is no evidence of anything.
            return None
        return (self._chat._guard._referee.cut, offset) if offset is not None and self._cuts else None

    def _ending(self) -> Change:
        return self._chat._guard._referee.take_reply, (self._watch.reply(),)
