"""What the model says and what it was asked, in no provider's terms."""

import json
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Call:
    tool: str
    args: object = field(default_factory=dict)
    """A mapping, or raw text to send as it is."""
    id: str | None = None
    freeform: bool = False
    """Sent as a `custom_tool_call`, in the Responses API."""

    @property
    def raw_args(self):
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


@dataclass(frozen=True)
class Reply:
    calls: tuple[Call, ...] = ()
    text: str = ""
    input_tokens: int = 100
    output_tokens: int = 10
    error: str | None = None
    """Turns the request down with this message, and `status`."""
    status: int = 400
    cut_off: bool = False
    """Whether it ran into the token limit."""
    reasoning: str = ""
    """Only OpenAI chat has it."""
    pace: float = 0
    """Seconds between the small pieces of a stream."""
    outlasts_the_client: bool = False
    """With a `pace`: the second half of the stream waits for the client to hang up, however slow that client is."""


@dataclass
class Request:
    body: dict
    tools: list[str]
    """The names of the tools on offer."""
    prompts: list[str]
    """The text of each user message."""
    results: list[str]
    """The text of each tool result."""
    unanswered: list[str]
    """Calls that have no result where the provider demands one."""
    model: str | None = None

    @property
    def forbids_calls(self):
        choice = self.body.get("tool_choice") or self.body.get("toolConfig", {}).get("functionCallingConfig")
        return not self.tools or choice in ("none", {"type": "none"}, {"mode": "NONE"})

    @property
    def text(self):
        """The whole request, for text that a host may put anywhere."""
        return json.dumps(self.body, ensure_ascii=False)


class Script:
    """The replies of one turn. A step is text, a Call, a list of Calls, a Reply, or a function of the Request."""

    def __init__(self, number, steps, account=None):
        self.mark = f"(script {number})"
        self.prompt = f"Do the job. {self.mark}"
        self.requests = []
        """Those that offered tools, so not the requests for a title or a summary."""
        self.account = account
        """If given, the step that answers each request that forbids calls. Those are kept in `asked_for_account`."""
        self.asked_for_account = []
        self._number = number
        self._steps = iter(steps)
        self._calls = 0

    @property
    def results(self):
        """The tool results in the latest request."""
        return self.requests[-1].results

    def answer(self, request):
        is_account = self.account is not None and request.forbids_calls
        (self.asked_for_account if is_account else self.requests).append(request)
        step = self.account if is_account else next(self._steps, "Done.")
        reply = _as_reply(step(request) if callable(step) else step)
        return replace(reply, calls=tuple(map(self._with_id, reply.calls)))

    def _with_id(self, call):
        self._calls += 1
        return call if call.id is not None else replace(call, id=f"call{self._number}n{self._calls}")


def _as_reply(step):
    if isinstance(step, Reply):
        return step
    if isinstance(step, str):
        return Reply(text=step)
    return Reply(calls=(step,) if isinstance(step, Call) else tuple(step))
