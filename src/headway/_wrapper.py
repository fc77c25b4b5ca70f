"""Private. A tool function with the guard around it."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Final

from headway._core.canonical import text_bytes
from headway._core.verdict import Verdict
from headway._wire import marks

_BLOCK_TYPES: Final = tuple(
    """text image audio document file resource resource_link search_result tool_reference image_url
    input_audio input_text input_image input_file""".split()
)
"""Those of MCP, Anthropic and OpenAI. A list of anything else is data."""


def with_advice(result: object, advice: str | None) -> object:
    """The result with the advice added, in a way that leaves a picture a picture."""
    if advice is None:
        return result
    if isinstance(result, dict):
        return {**result, "headway": advice}
    blocks = list(result) if isinstance(result, list | tuple) else [result]
    kinds = (block.get("type") if isinstance(block, dict) else getattr(block, "type", None) for block in blocks)
    if any(kind in _BLOCK_TYPES for kind in kinds):
        advised = marks.with_advice(blocks, advice)
        return result if advised is blocks else advised
    try:
        return f"{result if isinstance(result, str) else text_bytes(result).decode()}\n\n{advice}"
    except UnicodeDecodeError:  # Binary data has no room for advice.
        return result


def guarded(chat: Any, function: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    """`chat` is a Conversation, whose module imports this one."""
    tool = name or getattr(function, "__name__", type(function).__name__)

    def arguments(args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, object]:
        """By name, so that f(1) and f(x=1) are one call and a policy can name an argument."""
        try:
            signature = inspect.signature(function)
            named = dict(signature.bind(*args, **kwargs).arguments)
        except (TypeError, ValueError):  # Wrong arguments are a call too.
            return {**kwargs, "*": args}
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                named.update(named.pop(parameter.name, {}))
        return named

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        verdict = chat.check(tool, arguments(args, kwargs))
        if verdict.action != "allow":
            return verdict.message
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            _note(error, chat.record(error, call_id=verdict.call_id, error=True))
            raise
        except BaseException:
            chat.cancel(verdict.call_id)
            raise
        return with_advice(result, chat.record(result, call_id=verdict.call_id).message)

    @wraps(function)
    async def acall(*args: object, **kwargs: object) -> object:
        verdict = await chat.acheck(tool, arguments(args, kwargs))
        if verdict.action != "allow":
            return verdict.message
        try:
            result = await function(*args, **kwargs)
        except Exception as error:
            _note(error, await chat.arecord(error, call_id=verdict.call_id, error=True))
            raise
        except BaseException:
            await chat.acancel(verdict.call_id)
            raise
        return with_advice(result, (await chat.arecord(result, call_id=verdict.call_id)).message)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return acall if is_async else call


def _note(error: Exception, after: Verdict) -> None:
    if after.message:
        # `add_note` fails on a frozen dataclass.
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), after.message]
