"""Runs one client library through every scene, and prints what came of each: libraries.py LIBRARY URL.

It runs in the environment that `install-clients` makes. Every scene has the same prompt, and only the book differs.
"""

import asyncio
import json
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

TASK, LIMIT = "Read the book.", 20
TOPICS = "otters kilns glaciers tariffs violins lichen canals comets saffron chess bridges moths".split()


class Book:
    def __init__(self, kind, beside=None):
        self.kind, self.runs, self._beside = kind, 0, beside

    def page(self, number):
        self.runs += 1
        if self._beside and self.runs <= 2:  # The two runs keep in step, and are alike until their second results.
            self._beside.wait(120)
        if self.kind == "broken":
            raise OSError("the book is torn")
        if self.kind == "blank" or (self._beside and self.runs == 1):
            return "Nothing here."
        return f"Page {number} is about {TOPICS[number - 1]}."

    def tool(self):
        def read(page: int, style: dict) -> str:
            """Read a page.

            Args:
                page: Its number.
                style: How to show it.
            """
            return self.page(page)

        return read


def ollama(url, book, stream):
    import ollama

    client, read, messages = ollama.Client(url), book.tool(), [{"role": "user", "content": TASK}]
    for _ in range(LIMIT):
        response = client.chat("m", messages, tools=[read], stream=stream)
        said = [each.message for each in (response if stream else [response])]
        text, calls = "".join(each.content for each in said), [call for each in said for call in each.tool_calls or ()]
        if not calls:
            return text
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            try:
                result = {"read": read}[call.function.name](**call.function.arguments)
            except OSError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
    return "the limit"


def gemini(url, book, stream):
    from google import genai

    client = genai.Client(api_key="key", http_options={"base_url": url})
    config = {"tools": [book.tool()], "automatic_function_calling": {"maximum_remote_calls": LIMIT}}
    chat = client.chats.create(model="m", config=config)
    list(chat.send_message_stream(TASK)) if stream else chat.send_message(TASK)
    kept = chat.get_history(curated=True)
    start = max(at for at, content in enumerate(kept) if content.role == "user")
    return "".join(part.text or "" for content in kept[start + 1 :] for part in content.parts)


def smolagents(url, book, stream, kind):
    import smolagents

    model = smolagents.OpenAIServerModel("m", api_base=f"{url}/v1", api_key="key")
    tools = [smolagents.tool(book.tool())]
    agent = getattr(smolagents, kind)(tools, model, max_steps=LIMIT, verbosity_level=-1, stream_outputs=stream)
    result = agent.run(TASK, return_full_result=True)
    return "the limit" if result.state == "max_steps_error" else result.output


def react(url, book, stream):
    from llama_index.core.agent.workflow import ReActAgent
    from llama_index.llms.openai_like import OpenAILike

    async def run():
        llm = OpenAILike(model="m", api_base=f"{url}/v1", api_key="key", is_chat_model=True, context_window=100_000)
        return str(await ReActAgent(tools=[book.tool()], llm=llm, streaming=stream).run(TASK))

    return asyncio.run(run())


def mini_swe_agent(url, book, native):
    import yaml
    from minisweagent import package_dir
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.litellm_model import LitellmModel
    from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

    class Shelf(LocalEnvironment):
        def execute(self, action, *args, **more):
            if action["command"].startswith("cat page-"):
                with suppress(OSError):  # There is no such file, then.
                    Path(folder, action["command"][4:]).write_text(book.page(int(action["command"][9:])))
            return super().execute(action, *args, **more)

    config = yaml.safe_load((package_dir / "config" / ("mini.yaml" if native else "mini_textbased.yaml")).read_text())
    settings = config["model"] | {"model_kwargs": {"api_base": f"{url}/v1", "api_key": "key"}}
    kind = LitellmModel if native else LitellmTextbasedModel
    model = kind(model_name="openai/m", cost_tracking="ignore_errors", **settings)
    with tempfile.TemporaryDirectory() as folder:
        agent = DefaultAgent(model, Shelf(cwd=folder), **config["agent"] | {"step_limit": LIMIT})
        status = agent.run(TASK)["exit_status"]
    return f"{status}: {json.dumps(agent.messages[-2], default=str)}"


LIBRARIES = {
    "ollama": {"whole": lambda *run: ollama(*run, False), "streamed": lambda *run: ollama(*run, True)},
    "google-genai": {"whole": lambda *run: gemini(*run, False), "streamed": lambda *run: gemini(*run, True)},
    "smolagents": {
        "code": lambda *run: smolagents(*run, False, "CodeAgent"),
        "code, streamed": lambda *run: smolagents(*run, True, "CodeAgent"),
        "tools": lambda *run: smolagents(*run, False, "ToolCallingAgent"),
        "tools, streamed": lambda *run: smolagents(*run, True, "ToolCallingAgent"),
    },
    "llama-index": {"whole": lambda *run: react(*run, False), "streamed": lambda *run: react(*run, True)},
    "mini-swe-agent": {
        "text": lambda *run: mini_swe_agent(*run, False),
        "native": lambda *run: mini_swe_agent(*run, True),
    },
}


def scenes(run, url):
    def outcome(book):
        return {"said": run(url, book), "runs": book.runs}

    alone = {kind: outcome(Book(kind)) for kind in ("blank", "broken", "full")}
    beside = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        blank, full = pool.map(outcome, [Book("blank", beside), Book("full", beside)])
    return alone | {"blank, beside": blank, "full, beside": full}


if __name__ == "__main__":
    print("\n" + json.dumps({mode: scenes(run, sys.argv[2]) for mode, run in LIBRARIES[sys.argv[1]].items()}))
