"""A plain agent loop on each real SDK, which is told to validate every response and event against its types."""

import json
from functools import cache
from uuid import uuid4

from tests import needs
from tests.proxy.provider import Says

READ = Says(calls=[("read", {"path": "a.txt"})])
LOOP = [READ] * 30
CHANT = "I need to open the berth class and see its id type. " * 400
NO_ASKING = "[rescue]\nretries = 0\nsummary = false\n"
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


@cache
def _client(sdk, url, strict):
    module = needs.module(sdk)
    kind, base = (module.OpenAI, f"{url}/v1") if sdk == "openai" else (module.Anthropic, url)
    return kind(base_url=base, api_key="unset", max_retries=0, _strict_response_validation=strict)


class Agent:
    sdk = "openai"
    tools = ("read",)

    def __init__(
        self, url, *, stream=True, key=None, headers=None, strict=True, tool=lambda args: "no such file", **options
    ):
        self.url, self.stream, self.tool, self.options = url, stream, tool, {"model": "m"} | options
        self.key, self.headers, self.strict = key or f"sk-{uuid4().hex}", headers, strict
        self.history, self.ran, self.last = [], [], None

    @property
    def client(self):
        return _client(self.sdk, self.url, self.strict).with_options(api_key=self.key, default_headers=self.headers)

    def turn(self, prompt="Do the job.", **more):
        """Gives the final text."""
        self.history.append({"role": "user", "content": prompt, **more})
        while (text := self.step()) is None:
            pass
        return text

    def step(self):
        text, calls = self.ask()
        if not calls:
            return text
        self.answer([(id, self.run(name, args)) for id, name, args in calls])
        return None

    def run(self, name, args):
        if name not in self.tools:
            return f"There is no tool {name}."
        self.ran.append(args)
        return self.tool(args)


class ChatAgent(Agent):
    def ask(self):
        tools = [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in self.tools]
        request = {"messages": self.history, "tools": tools, **self.options}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                self.last = stream.get_final_completion()
        else:
            self.last = self.client.chat.completions.create(**request)
        message = self.last.choices[0].message
        assert self.last.choices[0].finish_reason == ("tool_calls" if message.tool_calls else "stop")
        self.history.append({"content": "", **message.model_dump(exclude_none=True)})
        calls = [
            (each.id, each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or ()
        ]
        return message.content or "", calls

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": id, "content": result} for id, result in results]


class ResponsesAgent(Agent):
    def request(self):
        return {"input": self.history, "store": False}

    def ask(self):
        tools = [{"type": "function", "name": name, "parameters": _SCHEMA, "strict": False} for name in self.tools]
        request = {"tools": tools, **self.request(), **self.options}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                events = list(stream)
                self.last = stream.get_final_response()
            done = [event.item.id for event in events if event.type == "response.output_item.done"]
            assert done == [item.id for item in self.last.output]
            assert (
                "".join(event.delta for event in events if event.type == "response.output_text.delta")
                == self.last.output_text
            )
        else:
            self.last = self.client.responses.create(**request)
        self.keep([item.model_dump(exclude_none=True, warnings=False) for item in self.last.output])
        made = [item for item in self.last.output if item.type == "function_call"]
        return self.last.output_text, [(each.call_id, each.name, json.loads(each.arguments)) for each in made]

    def keep(self, items):
        self.history += items

    def answer(self, results):
        self.history += [{"type": "function_call_output", "call_id": id, "output": result} for id, result in results]


class ChainedAgent(ResponsesAgent):
    """The provider holds the history."""

    def request(self):
        return {"input": self.history} | ({"previous_response_id": self.last.id} if self.last else {})

    def keep(self, items):
        self.history = []


class MessagesAgent(Agent):
    sdk = "anthropic"

    def ask(self):
        tools = [{"name": name, "input_schema": _SCHEMA} for name in self.tools]
        request = {"messages": self.history, "tools": tools, "max_tokens": 9000, **self.options}
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                self.last = stream.get_final_message()
        else:
            self.last = self.client.messages.create(**request)
        blocks = [block.model_dump(exclude_none=True, warnings=False) for block in self.last.content]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        assert self.last.stop_reason == ("tool_use" if calls else "end_turn")
        return "".join(block.get("text", "") for block in blocks), calls

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": result} for id, result in results]
        self.history.append({"role": "user", "content": blocks})


WITH_HISTORY = [ChatAgent, ResponsesAgent, MessagesAgent]
AGENTS = [*WITH_HISTORY, ChainedAgent]
