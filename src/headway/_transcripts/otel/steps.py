"""One agent's spans as steps.

A call may be recorded by the model span that asks for it, by the tool span that runs it, or by both.
"""

from collections.abc import Iterator

from headway._transcripts.families import Member
from headway._transcripts.otel.conventions import Span, Use


def add_steps(timeline: Member, work: list[Span]) -> bool:
    """Says whether every call's arguments were recorded."""
    complete = True
    steps = list(_steps(work))
    for index, (model, tools) in enumerate(steps):
        following = steps[index + 1][0] if index + 1 < len(steps) else None
        timeline.at((model or tools[0]).start)
        if model and model.prompted and model.parent is None:  # With no span around it, only its input shows a turn.
            timeline.start_turn()
        timeline.start_step()
        uses = _joined(model.uses if model else [], [tool.uses[0] for tool in tools])
        # With nothing recorded it may have said anything, so it must not pass for an empty reply.
        if model and (uses or model.text or model.reasoning):
            timeline.start_response(model.tokens, model.text, model.reasoning)
        complete = complete and bool(uses or not (model and model.hides_calls))
        for number, use in enumerate(uses):
            if use.result is None and following:
                use.result = following.answers.get(use.id)
            if use.args is None:  # Calls that cannot be compared must not look alike.
                use.args, use.result, use.failed = {"unrecorded": len(timeline.events)}, "", False
                complete = False
            timeline.call(number, use.tool, use.args)
        for number, use in enumerate(uses):
            if use.result is not None:
                timeline.answer(number, use.result, use.failed)
    return complete


def _steps(work: list[Span]) -> Iterator[tuple[Span | None, list[Span]]]:
    """A model span and the tool spans after it. With no model span, tool spans that overlap in time."""
    model: Span | None = None
    tools: list[Span] = []
    busy_until = 0.0
    for span in work:
        if span.kind == "model" or (model is None and span.start >= busy_until):
            if model or tools:
                yield model, tools
            model, tools = span if span.kind == "model" else None, []
        if span.kind == "tool":
            tools.append(span)
            busy_until = max(busy_until, span.end)
    if model or tools:
        yield model, tools


def _joined(asked: list[Use], ran: list[Use]) -> list[Use]:
    """In the model's order, then those that it did not ask for by name, as when it wrote code that calls tools."""
    unmatched = dict(enumerate(asked))
    for key in (_by_id, _by_arguments, _by_name):
        waiting: dict[object, list[int]] = {}
        for index, use in reversed(unmatched.items()):
            waiting.setdefault(key(use), []).append(index)
        left = []
        for run in ran:
            if key(run) is not None and (indexes := waiting.get(key(run))):
                use = unmatched.pop(indexes.pop())
                use.args = run.args if use.args is None else use.args
                use.result, use.failed = run.result, run.failed
            else:
                left.append(run)
        ran = left
    return asked + ran


def _by_id(use: Use) -> object:
    return use.id


def _by_arguments(use: Use) -> object:
    return use.tool, repr(use.args)


def _by_name(use: Use) -> object:
    return use.tool
