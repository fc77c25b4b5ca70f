import strands
from strands.hooks import AfterToolCallEvent
from strands.models.openai import OpenAIModel

from headway.frameworks.strands import HeadwayHooks, stop_verdict
from tests.frameworks.drivers import Answer, Driver, Ending
from tests.scripted import Call


def strands_agent(tools, hooks, **options):
    model = OpenAIModel(model_id="scripted", client_args={"max_retries": 0})
    return strands.Agent(model, tools=tools, hooks=hooks, callback_handler=None, **options)


class Agent(Driver):
    """A Strands agent is one conversation, so here it is the hooks that all of them share."""

    def build(self):
        self._hooks = HeadwayHooks(self.guard, **self.options)
        self._agents = {}

    def new_agent(self, messages=None):
        tools = [strands.tool(function) for function in self.tools.functions()]
        if self.helper:
            tools.append(self.helper.new_agent().as_tool())
        typed = Answer if self.typed else None
        agent = strands_agent(tools, [self._hooks], name=self.name, messages=messages, structured_output_model=typed)
        agent.hooks.add_callback(AfterToolCallEvent, lambda event: self.own_hook(event.result["content"]))
        return agent

    def typed_answer(self, total):
        return Call("Answer", {"total": total})

    def new_chat(self):
        return self.adopt(None)

    def adopt(self, history):
        agent = self.new_agent(history)
        self._agents[agent.session_id] = agent
        return agent.session_id

    def run_sync(self, prompt, chat):
        return _ending(self._agents[chat](prompt))

    async def run_async(self, prompt, chat):
        return _ending(await self._agents[chat].invoke_async(prompt))

    async def run_streaming(self, prompt, chat):
        return _ending([event async for event in self._agents[chat].stream_async(prompt)][-1]["result"])


def _ending(result):
    return Ending(result.structured_output or str(result).strip(), stop_verdict(result))
