"""A scripted model on loopback, for testing real agent programs and frameworks.

    with ScriptedModel() as model:
        script = model.script(Call("bash", {"command": "ls"}), [call, call], "Done.")
        run_the_agent(base_url=model.url, prompt=script.prompt)
        assert "[headway]" in script.results[-1]

It speaks OpenAI chat, OpenAI Responses, Anthropic messages and Gemini, streaming or not.
"""

from tests.scripted.scripts import Call, Reply, Request, Script
from tests.scripted.server import ScriptedModel

__all__ = ["Call", "Reply", "Request", "Script", "ScriptedModel"]
