"""Frameworks that raise at a call to a tool which they lack, with no adapter: only their base URL is changed."""

import asyncio
from dataclasses import replace
from uuid import uuid4

import pytest

from tests import needs
from tests.proxy.agents import READ
from tests.proxy.provider import Says
from tests.proxy.test_rescue import ENDED, FOUND, SEARCH, offered

LOOK = replace(READ, text="Let me look.", thinking="Again.")
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


class Run:
    def __init__(self, url, api, stream, typed=False):
        self.url, self.api, self.stream, self.ran, self.history = url, api, stream, [], []
        self.key, self.output = uuid4().hex, str
        if typed:
            self.output = needs.module("pydantic").create_model("Port", port=(int | None, ...))

        def read(path: str) -> str:
            self.ran.append(path)
            return "no such file"

        def search(path: str) -> str:
            self.ran.append(path)
            return "port = 8080"

        self.tools = [read, search]

    def turn(self):
        return asyncio.run(self._with_client())

    async def _with_client(self):
        if self.api == "messages":
            client = needs.module("anthropic").AsyncAnthropic(base_url=self.url, api_key=self.key)
        else:
            client = needs.module("openai").AsyncOpenAI(base_url=f"{self.url}/v1", api_key=self.key)
        async with client:
            return await self._turn(client)


class OpenAIAgents(Run):
    async def _turn(self, client):
        sdk = needs.module("agents")
        sdk.set_tracing_disabled(True)
        model = (sdk.OpenAIChatCompletionsModel if self.api == "chat" else sdk.OpenAIResponsesModel)("m", client)
        agent = sdk.Agent("a", model=model, tools=[*map(sdk.function_tool, self.tools)], output_type=self.output)
        given = [*self.history, {"role": "user", "content": "Do the job."}]
        if self.stream:
            result = sdk.Runner.run_streamed(agent, given)
            async for _ in result.stream_events():
                pass
        else:
            result = await sdk.Runner.run(agent, given)
        self.history = result.to_input_list()
        return result.final_output


class PydanticAI(Run):
    async def _turn(self, client):
        if self.api == "messages":
            provider = needs.module("pydantic_ai.providers.anthropic").AnthropicProvider(anthropic_client=client)
            kind = needs.module("pydantic_ai.models.anthropic").AnthropicModel
        else:
            provider = needs.module("pydantic_ai.providers.openai").OpenAIProvider(openai_client=client)
            models = needs.module("pydantic_ai.models.openai")
            kind = models.OpenAIChatModel if self.api == "chat" else models.OpenAIResponsesModel

        async def listen(context, events):
            async for _ in events:
                pass

        agent = needs.module("pydantic_ai").Agent(
            kind("gpt-5" if self.api == "responses" else "m", provider=provider),
            tools=self.tools,
            output_type=self.output,
        )
        result = await agent.run(
            "Do the job.", message_history=self.history, event_stream_handler=listen if self.stream else None
        )
        self.history = result.all_messages()
        return result.output


each_way = pytest.mark.parametrize(
    ("kind", "api"),
    [
        (OpenAIAgents, "chat"),
        (OpenAIAgents, "responses"),
        *((PydanticAI, api) for api in ("chat", "responses", "messages")),
    ],
)


@each_way
@streamed_or_not
def test_it_gets_out_at_either_rung_or_ends_well_and_resumes(provider, proxy, kind, api, stream):
    run = kind(proxy.url, api, stream)
    for tries in (3, 4):
        provider.play(*[LOOK] * tries, SEARCH)
        run.ran.clear()
        assert (run.turn(), run.ran) == ("Done.", ["a.txt", "a.txt", "src"])
    assert offered(provider.seen[4]) == ["search"]
    provider.play(*[LOOK] * 30, toolless=FOUND)
    assert f"{FOUND}\n\n{ENDED}" in run.turn()
    provider.play()
    run.url = provider.url
    assert run.turn() == "Done."


@each_way
@streamed_or_not
def test_typed_output_ends_with_a_value_or_the_error(provider, proxy, kind, api, stream):
    run = kind(proxy.url, api, stream, typed=True)
    answer = Says(calls=[("final_result", {"port": None})]) if kind is PydanticAI else Says('{"port": null}')
    provider.play(*[LOOK] * 5, answer, toolless=answer)
    assert (run.turn().port, len(run.ran)) == (None, 2)
    assert kind is OpenAIAgents or offered(provider.seen[-1]) == ["final_result"]
    provider.play(*[LOOK] * 6, toolless=FOUND)
    with pytest.raises(Exception, match="The turn was ended") as raised:
        run.turn()
    assert (stream or raised.value.status_code == 422, len(run.ran)) == (True, 4)
    provider.play(answer)
    assert run.turn().port is None
