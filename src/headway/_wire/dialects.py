"""The ways in which agents write calls as text: how a call is marked, what its result is like, and how a run ends."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, cast

from msgspec import Struct
from msgspec.structs import replace

Calls = list[tuple[str, Any]]
"""Each is a tool and its arguments."""

_LONGEST_LITERAL: Final = 500_000
"""Parsed as Python, a text takes hundreds of times its size."""


class Dialect(Struct, frozen=True, kw_only=True):
    taught: re.Pattern[str]
    """Found in the instructions of such an agent."""
    mark: re.Pattern[str]
    """Opens a call. It also matches the first half of a mark at the end of a text."""
    calls: Callable[[str], Calls]
    """Those in a reply that the agent would run."""
    result: re.Pattern[str]
    """Begins a result. The group `failed` is set for an error."""
    as_result: str
    """The form in which the model expects one."""
    nudge: re.Pattern[str]
    """Begins a message that the agent wrote itself, such as a complaint about a reply's form."""
    split: Callable[[str], list[str]] = lambda text: [text]
    """Takes apart the messages that the agent has joined into one."""
    left_out: Callable[[str], Calls] = lambda text: []
    """The call that an error speaks of, where the history does not have it."""
    answer: Callable[[str, Any], object] = lambda tool, args: None
    """The final answer, if a call does nothing but give one."""
    ending: Callable[[str], str]
    """A reply that ends the run with these words."""
    keeps_endings: bool = True
    """Whether the agent puts such a reply in its history."""
    has_tools: bool = False
    """Whether the model is offered the API's own tools, so that only the history is sure to be text."""


def _opened_by(*marks: str) -> re.Pattern[str]:
    halves = (re.escape(mark[:end]) + r"\Z" for mark in marks for end in range(1, len(mark)))
    return re.compile("|".join([*map(re.escape, marks), *halves]))


def _between(opening: str, closing: str, text: str) -> list[tuple[str, str]]:
    """Each block, and its closing mark. One that has none takes the rest of the text, so the search stays linear."""
    return re.findall(rf"{opening}(.*?)({closing}|\Z)", text, re.DOTALL)


def _value_in(text: str) -> Any:
    """JSON that a text begins with, or else the Python literal that it is. None for anything else."""
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder(strict=False).raw_decode(text)[0]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if len(text) <= _LONGEST_LITERAL:
            return ast.literal_eval(_PlainDicts().visit(ast.parse(text.strip(), mode="eval")))
    return None


class _PlainDicts(ast.NodeTransformer):
    """LlamaIndex writes an object inside the arguments as `AttributedDict([(key, value), ...])`."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if ast.unparse(node.func) != "AttributedDict":
            return node
        pairs = ast.literal_eval(self.visit(node.args[0])) if node.args else ()
        return ast.Constant(cast("Any", dict(pairs)))


# smolagents

_CALLING: Final = "Calling tools:\n"
_RETRY: Final = "\nNow let's retry: "
_JOINED: Final = re.compile(rf"\n(?=New task:\n|Error:\n(?:(?!\nError:\n).)*?{_RETRY})", re.DOTALL)
_FAILED_CALL: Final = re.compile(
    r"Error:\n(?:Unknown tool (\S+), should"
    r"|Error executing (?:tool|request to team member) '(.+?)' with arguments (.*))"
)


def _code_calls(text: str) -> Calls:
    """`</code>` is a stop sequence, so a reply may lack it. All blocks run as one."""
    text = text.partition(f"\n{_CALLING}")[0]
    blocks = _between("<code>", "</code>", text) or _between("```(?:python|py)", "\n```", text)
    return [("python_interpreter", {"code": "\n\n".join(code.strip() for code, _ in blocks)})] if blocks else []


def _code_answer(tool: str, args: Any) -> object:
    given = re.fullmatch(r"final_answer\((?:answer=)?(.*)\)", args["code"], re.DOTALL)
    return _value_in(f"({given[1]})") if given else None


def _code_ending(words: str) -> str:
    """The agent takes this fence whatever its own tags are. The escapes keep tags and stop sequences out of it."""
    marks = r"[<`]|(?<=Observation):|(?<=Calling tools):"
    literal = re.sub(marks, lambda mark: f"\\x{ord(mark[0]):x}", repr(words))
    return f"```python\nfinal_answer({literal})\n```"


def _tool_calls(text: str) -> Calls:
    """As the agent writes them into its history, or as a model may in place of the API's own."""
    _, calling, listed = text.rpartition(_CALLING)
    if calling and isinstance(calls := _value_in(listed), list):
        named = [call.get("function") for call in calls if isinstance(call, dict)]
    else:
        named = [_value_in(text[max(text.find("{"), 0) :])]
    return [(str(each["name"]), each.get("arguments")) for each in named if isinstance(each, dict) and "name" in each]


def _tool_answer(tool: str, args: Any) -> object:
    if tool != "final_answer":
        return None
    value = _value_in(args) if isinstance(args, str) else args
    return value.get("answer") if isinstance(value, dict) else args


def _tool_ending(words: str) -> str:
    call = json.dumps({"name": "final_answer", "arguments": {"answer": words}})
    return re.sub("(?<=Observation):|(?<=Calling tools):", r"\\u003a", call)


def _failed_call(error: str) -> Calls:
    if not (found := _FAILED_CALL.match(error)):
        return []
    if found[1]:
        return [(found[1], {})]
    ends = [end.end() for end in re.finditer(r"\}(?=: )", found[3])][:8]  # The arguments may have these marks too.
    args = next((args for end in ends if (args := _value_in(found[3][:end])) is not None), found[3])
    return [(found[2], args)]


def _steps_joined(text: str) -> list[str]:
    """An error that names its call's id belongs with what that call printed. The id itself is new at each step."""
    text = re.sub(f"\nPlease try again or .*(?={_RETRY})", "", text)  # It would make any failure seem a passing one.
    return _JOINED.split(re.sub(r"(?m)^Call id: .*\nError:\n", "Call failed:\n", text))


_SMOLAGENTS_CODE: Final = Dialect(
    taught=re.compile(r"final_answer\("),
    mark=_opened_by("<code>", "```py"),
    calls=_code_calls,
    result=re.compile(r"(?P<failed>(?=.*^Call failed:\n))?(?:Observation|Call failed):\n", re.DOTALL | re.MULTILINE),
    as_result="Observation:\n{}",
    nudge=re.compile(rf"Error:\n.*{_RETRY}|Now proceed and carry out this plan", re.DOTALL),
    split=_steps_joined,
    answer=_code_answer,
    ending=_code_ending,
)
_SMOLAGENTS_TOOLS: Final = replace(
    _SMOLAGENTS_CODE,
    taught=re.compile('"name": "final_answer"'),
    mark=_opened_by("{"),
    calls=_tool_calls,
    left_out=_failed_call,
    answer=_tool_answer,
    ending=_tool_ending,
    has_tools=True,
)

# ReAct

_ACTION: Final = re.compile(r" *+([^\s()]++).*+\n++Action Input: *")


def _react_calls(text: str) -> Calls:
    """Whichever of an action and an answer comes first is the one that counts."""
    thought, _, action = text.partition("Action:")
    if "Answer:" in thought:
        return [("Answer", text.partition("Answer:")[2].strip())]
    if not (found := _ACTION.match(action)):
        return []
    given = action[found.end() :].partition("\nObservation:")[0].strip()
    args = _value_in(given[given.find("{") : given.rfind("}") + 1])
    return [(found[1], given if args is None else args)]


_REACT: Final = Dialect(
    taught=re.compile("Action Input:"),
    mark=_opened_by("Action:"),
    calls=_react_calls,
    result=re.compile("Observation: ?"),
    as_result="Observation: {}",
    nudge=re.compile("Error while parsing the output: |FAILURE: Your previous response was empty"),
    answer=lambda tool, args: args if tool == "Answer" else None,
    ending="Thought: I cannot go on.\nFinal Answer: {}".format,
)

# mini-swe-agent

_COMMAND: Final = "mswea_bash_command"


def _command_calls(text: str) -> Calls:
    blocks = _between(rf"```{_COMMAND}[^\S\n]*\n", "\n```", text) or _between(f"<{_COMMAND}>", f"</{_COMMAND}>", text)
    commands = [command.strip() for command, closing in blocks if closing]
    return [("bash", {"command": commands[0]})] if len(commands) == 1 else []


_MINI_SWE_AGENT: Final = Dialect(
    taught=re.compile(_COMMAND),
    mark=_opened_by(f"```{_COMMAND}", f"<{_COMMAND}>"),
    calls=_command_calls,
    result=re.compile(r"(?=<returncode>0<|(?P<failed><returncode>|<exception>))"),
    as_result="<output>\n{}\n</output>",
    nudge=re.compile("Format error:|Please always provide EXACTLY ONE|Your previous response reached the output token"),
    split=re.compile(r"\n(?=Format error:\n)").split,
    # Its one command for an end submits the work. Three replies with no command end the run as a failure.
    ending=lambda words: words.replace(_COMMAND, "command"),
    keeps_endings=False,
)

# Cline

_XML_CALL: Final = re.compile(r"<([a-z]+(?:_[a-z]+)+)>\s*(<\w+>.*?|)(</\1>|\Z)", re.DOTALL)
_XML_ARGUMENT: Final = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_TYPED_BY_A_PERSON: Final = re.compile(r"\n(?=<(?:task|feedback|answer|user_message)>)")


def xml_calls(text: str) -> Calls:
    """Only the first runs, even if it is not closed. The tool never sees the list of things to do that it may carry."""
    if not (found := _XML_CALL.search(text.rpartition("</thinking>")[2])):
        return []
    return [(found[1], {key: each.strip() for key, each in _XML_ARGUMENT.findall(found[2]) if key != "task_progress"})]


_CLINE: Final = Dialect(
    taught=re.compile("<attempt_completion>"),
    mark=re.compile(r"<[a-z]+_[a-z_]+>|<[a-z_]{0,40}\Z"),
    calls=xml_calls,
    result=re.compile(r"\[\w+(?: .*?)?\] Result:\s*(?=(?P<failed>The tool execution failed)?)", re.DOTALL),
    as_result="Result:\n{}",
    nudge=re.compile(r"\[ERROR\] You did not use a tool"),
    split=lambda text: _TYPED_BY_A_PERSON.split(text.rpartition("<environment_details>")[0] or text),
    answer=lambda tool, args: args.get("result") if tool == "attempt_completion" else None,
    ending=lambda words: (
        f"<attempt_completion>\n<result>\n{words.replace('<', '&lt;')}\n</result>\n</attempt_completion>"
    ),
)

DIALECTS: Final = (_SMOLAGENTS_CODE, _SMOLAGENTS_TOOLS, _REACT, _MINI_SWE_AGENT, _CLINE)
