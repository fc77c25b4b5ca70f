"""Which agent of a trace each model and tool span belongs to."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from headway._transcripts.otel.conventions import Span


class Agent(Struct, eq=False):
    owner: Span | None
    """Its agent span, or the tool span in which it ran. None for work that is under neither."""
    work: list[Span] = []
    parent: "Agent | None" = None


def agents_in(trace: Iterable[Span]) -> list[Agent]:
    """Each after its parent, with its work in the order in which it started."""
    spans = _parents_first({span.id: span for span in sorted(trace, key=lambda span: span.start)})
    nearest = _nearest(spans, {span for span in spans if span.kind != "other"})
    doubles = {span for span in spans if _is_double(span, nearest[span])}
    for span in reversed(spans):
        if span in doubles and (outer := nearest[span]) and span.kind == "model":
            outer.uses, outer.answers = outer.uses or span.uses, outer.answers or span.answers
            outer.text, outer.reasoning = outer.text or span.text, outer.reasoning or span.reasoning
            outer.tokens = outer.tokens or span.tokens
    tools = {span for span in spans if span.kind == "tool"} - doubles
    agent_spans = {span for span in spans if span.kind == "agent"}
    if tools:  # A graph's node that only calls the model may be marked as an agent too.
        holder = _nearest(spans, tools | agent_spans)
        agent_spans &= {holder[tool] for tool in tools}
    owners = _nearest(spans, tools | agent_spans)
    agents: dict[Span | None, Agent] = {}
    for span in sorted(spans, key=lambda span: (span.start, span.kind != "model")):
        if span.kind in ("model", "tool") and span not in doubles:
            agents.setdefault(owners[span], Agent(owners[span])).work.append(span)
    return list(_linked(agents, spans, owners))


def _is_double(span: Span, outer: Span | None) -> bool:
    """A framework and the client under it may both record one call."""
    if outer is None or outer.kind != span.kind:
        return False
    return span.kind == "model" or (span.kind == "tool" and span.name == outer.name)


def _parents_first(by_id: dict[str, Span]) -> list[Span]:
    children: dict[str | None, list[Span]] = {}
    for span in by_id.values():
        children.setdefault(span.parent if span.parent in by_id else None, []).append(span)
    ordered = children.pop(None, [])
    for span in ordered:
        ordered += children.pop(span.id, ())
    return ordered + [span for cycle in children.values() for span in cycle]


def _nearest(spans: list[Span], among: set[Span]) -> dict[Span, Span | None]:
    """For each span, its nearest ancestor among these."""
    inherited: dict[str | None, Span | None] = {}
    nearest = {}
    for span in spans:
        nearest[span] = inherited.get(span.parent)
        inherited[span.id] = span if span in among else nearest[span]
    return nearest


def _linked(agents: dict[Span | None, Agent], spans: list[Span], owners: dict[Span, Span | None]) -> Iterator[Agent]:
    """An agent beside another, such as one that was handed the conversation, has no parent."""
    if None in agents:
        yield agents[None]
    callers: dict[Span | None, Agent | None] = {}
    for span in spans:
        above = owners[span]
        caller = callers[span] = (agents.get(above) if above or span.kind == "tool" else None) or callers.get(above)
        agent = agents.get(span)
        if agent and (caller is None or any(work.uses for work in agent.work)):  # A tool that asks a model is no agent.
            agent.parent = caller
            yield agent
