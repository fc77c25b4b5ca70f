"""Does the finishing tasks through the LangChain adapter, with a real model behind an OpenAI chat server.

    python benchmarks/finishing_adapter.py BENCH URL --unguarded > unguarded.jsonl
    python benchmarks/finishing_adapter.py BENCH URL > guarded.jsonl
    BENCH/run --compare unguarded.jsonl guarded.jsonl

BENCH is the tasks' folder. Its `run` has the prompt, the settings and the marking, and this takes them from there.
The tokens in a row are those of every request, the guard's own included.
"""

import argparse
import json
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_model_call
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from headway import Guard, Policy
from headway.frameworks.langchain import HeadwayMiddleware, stop_verdict


class Model(ChatOpenAI):
    """Spells a request as `run` does, since the bench's server answers one that it has seen from a file."""

    def _get_request_payload(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        body = super()._get_request_payload(*args, **kwargs)
        body.pop("stream", None)
        body |= {"max_tokens": body.pop("max_completion_tokens"), "temperature": int(body["temperature"])}
        for message in body["messages"]:
            message["content"] = message["content"] or ""
        return body


def attempt(task: Any, bench: dict[str, Any], url: str, guard: Guard | None) -> dict[str, Any]:
    opening: dict[str, Any] = {}
    bench["attempt"](task, lambda body: opening.update(body) or reply(""))  # Only to see its first request.
    calls: list[str] = []

    def tool(name: str, description: str, parameters: dict[str, Any]) -> StructuredTool:
        def run(**args: object) -> str:
            if name == "submit":
                return str(args.get("answer"))
            result: str = task.call(name, args)
            calls.append(f"{name} {json.dumps(args)} -> {result}")
            return result

        return StructuredTool(
            name=name, description=description, args_schema=parameters, func=run, return_direct=name == "submit"
        )

    @wrap_model_call
    def must_call(request: Any, handler: Any) -> Any:
        settings = {"parallel_tool_calls": opening["parallel_tool_calls"]} if request.tools else {}
        choice = opening["tool_choice"] if request.tools else None
        return handler(request.override(tool_choice=request.tool_choice or choice, model_settings=settings))

    settings = {key: opening[key] for key in ("model", "temperature", "max_tokens")}
    model = Model(base_url=url, api_key=lambda: "none", timeout=1800, **settings)
    middleware: list[Any] = [HeadwayMiddleware(guard)] if guard else []
    middleware += [must_call, ModelCallLimitMiddleware(run_limit=bench["STEPS"])]
    tools = [tool(**each["function"]) for each in opening["tools"]]
    agent: Any = create_agent(model, tools, system_prompt=bench["SYSTEM"], middleware=middleware)
    usage = UsageMetadataCallbackHandler()
    result = agent.invoke({"messages": [("user", task.prompt)]}, {"callbacks": [usage]})
    last = result["messages"][-1]
    ran_out_of_steps = last.type == "ai" and not (last.usage_metadata or stop_verdict(result))
    answer = reply("" if ran_out_of_steps else last.text)
    row: dict[str, Any] = bench["attempt"](task, lambda _: answer)  # Only to mark it.
    return row | {"tokens": sum(each["total_tokens"] for each in usage.usage_metadata.values()), "calls": calls}


def reply(text: str) -> dict[str, Any]:
    return {"choices": [{"message": {"content": text}}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("url", help="as in http://127.0.0.1:8081/v1")
    parser.add_argument("--unguarded", action="store_true")
    parser.add_argument("--policy", type=Policy.load, help="a headway.toml")
    parser.add_argument("--tasks", type=Path, help="another file of tasks")
    args = parser.parse_args()
    bench = runpy.run_path(str(args.bench / "run"))
    tasks = runpy.run_path(str(args.tasks or args.bench / "tasks.py"))["tasks"]()
    guard = None if args.unguarded else Guard(args.policy)
    with ThreadPoolExecutor(4) as pool:
        for row in pool.map(lambda task: attempt(task, bench, args.url, guard), tasks):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
