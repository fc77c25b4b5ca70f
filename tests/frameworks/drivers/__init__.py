"""A driver for each framework: it builds a guarded agent and runs it as that framework's users do."""

import asyncio
import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from headway import Verdict
from tests import needs
from tests.scripted import Call

FRAMEWORKS = {
    "LangChain": ("langchain", "langchain langchain_openai"),
    "LangGraph": ("langgraph", "langgraph langchain_openai"),
    "Pydantic AI": ("pydantic_ai", "pydantic_ai openai"),
    "OpenAI Agents": ("openai_agents", "agents"),
    "ADK": ("adk", "google.adk"),
    "Strands": ("strands", "strands openai"),
    "Claude Agent SDK": ("claude_agent_sdk", "claude_agent_sdk"),
}
"""By the name that heads its column in the docs: the name of its adapter and driver, and the packages they need."""
MCP_SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "mcp_server.py")]}
NUDGES = 30
"""How often a nudging host asks for more before it gives up."""


def require(framework):
    for package in FRAMEWORKS[framework][1].split():
        needs.module(package)


def load(framework):
    require(framework)
    return importlib.import_module(f"{__name__}.{FRAMEWORKS[framework][0]}").Agent


class Answer(BaseModel):
    """The typed output."""

    total: int


@dataclass
class Ending:
    output: object
    stop: Verdict | None


class Tools:
    def __init__(self):
        self.ran = []
        self.pictures = iter(())
        """What `show_page` shows, call by call."""

    def functions(self):
        ran = self.ran

        def read_file(path: str) -> str:
            """Read a file."""
            ran.append(path)
            return f"The text of {path}"

        def read_record(key: int) -> dict:
            """Read a record."""
            ran.append(key)
            return {"colour": "green", "sizes": [key]}

        def fetch(url: str) -> str:
            """Fetch a page."""
            ran.append(url)
            raise ConnectionError("the connection was refused by the server")

        def job_status(job: str) -> str:
            """Ask how a job is getting on."""
            ran.append(job)
            return f"running: {len(ran)} of 100 files done"

        def edit_file(path: str, text: str) -> str:
            """Change a file."""
            ran.append(text)
            return "Saved."

        def send_email(to: str) -> str:
            """Send a mail."""
            ran.append(to)
            return f"Sent. Message id: msg_{len(ran) * 7919}"

        return [read_file, read_record, fetch, job_status, edit_file, send_email]

    def refund(self, order: str) -> str:
        """Pay an order back. A person has to approve."""
        self.ran.append(order)
        return "Error: the card has expired."


class Driver:
    """One agent, or as near to one as the framework allows, for any number of conversations.

    A subclass has `build`, `run_sync`, `run_async`, `run_streaming` and `adopt`, and registers `own_hook`.
    Where the framework would end the run at a tool's error, it is set to tell the model instead.

    As far as its framework allows, it also has these, each of which builds the agents that it needs:

    - `run_with_approvals(prompt, approve, new_guard)` calls `approve()` whenever a person is asked about `refund`.
      After each pause it goes on as another worker would: with a new agent and guard, from what was saved.
    - `run_with_handoffs(prompt)` starts at "main", which can hand off to "second", and back.
    - `run_with_mcp(prompt)` has the tools of `MCP_SERVER`.
    - `run_nudged(prompt)` asks the model for more until it says "Done.".
    """

    at_once = 50
    """How many conversations to run together."""
    knows_typed_output = asks_again = True
    tokens = None
    """Those of the latest run, as the framework's users count them."""
    idle_reply, last_reply = "I will get on with it now.", "Done."
    """For `run_nudged`: a reply after which it asks for more, and one after which it does not."""

    def __init__(self, guard=None, *, name="main", typed=False, helper=None, **options):
        self.guard, self.name, self.typed, self.helper, self.options = guard, name, typed, helper, options
        self.tools = Tools()
        self.hooked = []
        """The results that a hook of the user's own has seen."""
        self.histories = {}
        self.build()

    def call(self, tool, args):
        return Call(tool, args)

    def functions(self):
        def show_page():
            """Show the page."""
            self.tools.ran.append("page")
            return self.picture("The page", next(self.tools.pictures))

        return [*self.tools.functions(), show_page]

    def handoff(self, request):
        """A script's step that hands off to the other agent, whichever is asked."""
        return Call(next(tool for tool in request.tools if tool.startswith("transfer_to_")))

    def owes_a_reply(self, request):
        """Whether the agent has handed off, and must still end its own part with a reply."""
        return False

    def play(self, scene, script, *args):
        return asyncio.run(getattr(self, f"run_{scene}")(script.prompt, *args))

    def delegation(self, prompt):
        """A call that gives the prompt to the sub-agent."""
        return Call("helper", {"input": prompt})

    def typed_answer(self, total):
        return f'{{"total": {total}}}'

    def new_chat(self):
        return str(uuid4())

    def say(self, script, chat=None, how="async"):
        if how == "sync":
            return self.run_sync(script.prompt, chat or self.new_chat())
        return asyncio.run(getattr(self, f"run_{how}")(script.prompt, chat or self.new_chat()))

    def own_hook(self, result):
        self.hooked.append(str(result))
