"""Needs headway[adk] and GEMINI_API_KEY. The argument is the prompt."""

import sys

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from headway.frameworks.adk import HeadwayPlugin, stop_verdict


def read_file(path: str) -> str:
    """Read a file."""
    return f"There is no file at {path}."


agent = LlmAgent(name="reader", model="gemini-2.5-flash", tools=[read_file])
app = App(name="files", root_agent=agent, plugins=[HeadwayPlugin()])

runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)
events = list(runner.run(user_id="me", session_id="chat-1", new_message=types.UserContent(sys.argv[1])))
print(events[-1].content.parts[0].text)
if stop := stop_verdict(events):
    print("rule:", stop.rule)
