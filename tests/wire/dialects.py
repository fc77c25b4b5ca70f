"""How each agent that writes calls as text prompts its model, keeps its history, and finds a final answer."""

import ast
import json
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Agent:
    system: str
    form: str
    """Of a call, with PATH to fill in."""
    result: str
    answer: Callable
    answer_in: Callable
    """It fails if the text has anything else for the agent to run."""
    judged_as: tuple = ("read", {"path": "a"})
    kept: str = ""
    """What the history has in the call's place, if that differs."""
    prose = "Thought: I will have a look at it, and see what it says.\n"

    def call(self, path, form=None):
        return self.prose + (form or self.form).replace("PATH", path)

    def history(self, paths):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": "New task:\nDo the job."}]
        for number, path in enumerate(paths):
            said = self.call(path, self.kept).replace("NUMBER", str(number))
            told = self.result.format(f"There is no file {path}.", "quiet" + "!" * number)
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": told}]
        return messages


def code_answer(text):
    assert not re.search("<code>|Observation:|Calling tools:", text)
    (code,) = re.findall("```python(.*?)```", text, re.DOTALL)
    return ast.literal_eval(code.strip().removeprefix("final_answer"))


def json_answer(text):
    assert not re.search("Observation:|Calling tools:", text)
    call = json.loads(text[text.index("{") : text.rindex("}") + 1])
    assert call["name"] == "final_answer"
    return call["arguments"]["answer"]


def react_answer(text):
    thought, answer = re.search("Thought:(.*?)Answer:(.*)", text, re.DOTALL).groups()
    assert "Action:" not in thought
    return answer.strip()


def no_command(text):
    assert "mswea_bash_command" not in text
    return text


def xml_answer(text):
    assert re.findall(r"<\w+_\w+>", text) == ["<attempt_completion>"]
    return re.search("<result>(.*?)</result>", text, re.DOTALL)[1].strip().replace("&lt;", "<")


CALLING = "Calling tools:\n[{'id': 'call_NUMBER', 'type': 'function', 'function': {'name': %r, 'arguments': %r}}]"
AGENTS = {
    "smolagents-code": Agent(
        "Write code, and end with final_answer(value).",
        "<code>\nread('PATH')\n",
        "Observation:\nExecution logs:\n{}",
        lambda words: f"Thought: So.\n<code>\nfinal_answer({words!r})\n",
        code_answer,
        ("python_interpreter", {"code": "read('a')"}),
        "<code>\nread('PATH')\n</code>\n" + CALLING % ("python_interpreter", "read('PATH')"),
    ),
    "smolagents-tools": Agent(
        'End with an action that has "name": "final_answer".',
        'Action:\n{"name": "read", "arguments": {"path": "PATH"}}',
        "Observation:\n{}",
        lambda words: json.dumps({"name": "final_answer", "arguments": {"answer": words}}),
        json_answer,
        kept=CALLING % ("read", {"path": "PATH"}),
    ),
    "react": Agent(
        "Use Thought:, Action: and Action Input:.",
        'Action: read\nAction Input: {"path": "PATH"}',
        "Observation: {}",
        "Thought: So.\nAnswer: {}".format,
        react_answer,
        kept="Action: read\nAction Input: {'path': 'PATH'}",
    ),
    "mini-swe-agent": Agent(
        "Give one mswea_bash_command block.",
        "```mswea_bash_command\ncat PATH\n```",
        "<returncode>1</returncode>\n<output>\n{}\n</output>",
        str,
        no_command,
        ("bash", {"command": "cat a"}),
    ),
    "cline": Agent(
        "Tools are XML. End with <attempt_completion>.",
        "<read_tool>\n<path>PATH</path>\n</read_tool>",
        "[read_tool for 'a'] Result:\n{}\n<environment_details>\nThe editor is {}\n</environment_details>",
        "<attempt_completion>\n<result>\n{}\n</result>\n</attempt_completion>".format,
        xml_answer,
        ("read_tool", {"path": "a"}),
        "<read_tool>\n<path>PATH</path>\n<task_progress>- step NUMBER</task_progress>\n</read_tool>",
    ),
}
