"""OpenTelemetry spans. They come in any order, so traces are held until the file ends or too much is held."""

from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from headway._transcripts import limits
from headway._transcripts.families import Member, related
from headway._transcripts.interface import Format, Reader, Row, Run, Source
from headway._transcripts.otel.agents import Agent, agents_in
from headway._transcripts.otel.conventions import Span, exchange_of, span_of
from headway._transcripts.otel.envelopes import RawSpan, raw_span, span_rows
from headway._transcripts.otel.steps import add_steps
from headway._transcripts.request_logs import Found, Reply, RequestLog
from headway._wire import openai_chat

_SPAN_OVERHEAD: Final = 1000


class _Trace(Struct):
    spans: list[Span] = []
    size: int = 0


class _Spans(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._traces: dict[str, _Trace] = {}
        """The one that was added to last comes last."""
        self._size = 0
        self._requests = RequestLog(source, lambda id, messages: Run(id, openai_chat.events_of(messages)))
        self._any_work = False
        self._complete = True

    def add(self, row: Row) -> Iterator[Run]:
        for inner in span_rows(row):
            with self.source.reporting("a span"):
                yield from self._add_span(raw_span(inner))
        if self._size > limits.MOST_HELD_SPAN_CHARACTERS:
            yield from self._released(limits.MOST_HELD_SPAN_CHARACTERS // 2)

    def finish(self) -> Iterator[Run]:
        yield from self._released(0)
        yield from self._requests.finish()
        if not self._any_work:
            self.source.report("no span is a model's or a tool's, by the GenAI or OpenInference conventions")
        elif not self._complete:
            self.source.report(
                "some tool calls are recorded without their arguments, so a loop among them cannot be seen; "
                "turn on the capture of content in the instrumentation"
            )

    def _add_span(self, raw: RawSpan) -> Iterator[Run]:
        span = span_of(raw)
        self._any_work |= span.kind in ("model", "tool")
        if span.kind == "model" and span.parent is None and span.conversation is None:
            given, made = exchange_of(raw)
            if given:  # Each request is a trace of its own, and only the history links them.
                reply = Reply(made, {"total_tokens": span.tokens})
                yield from self._requests.add(Found(given, reply=reply, is_request=True))
                return
        size = _SPAN_OVERHEAD + len(str(span.uses)) + len(str(span.answers)) + len(span.text) + len(span.reasoning)
        trace = self._traces[raw.trace] = self._traces.pop(raw.trace, _Trace())
        trace.spans.append(span)
        trace.size += size
        self._size += size

    def _released(self, keeping: int) -> Iterator[Run]:
        conversations: dict[str, list[list[Span]]] = {}
        for id in list(self._traces):
            if self._size <= keeping or (keeping and len(self._traces) == 1):
                break
            trace = self._traces.pop(id)
            self._size -= trace.size
            named = min((span for span in trace.spans if span.conversation), key=lambda span: span.start, default=None)
            conversations.setdefault((named and named.conversation) or id or self.source.name, []).append(trace.spans)
        for id, traces in conversations.items():
            with self.source.reporting(f"trace {id}"):
                yield from self._runs(id, traces)

    def _runs(self, conversation: str, traces: list[list[Span]]) -> list[Run]:
        """Each trace is a turn. Model and tool spans that are traces by themselves are taken together."""
        lone = [spans[0] for spans in traces if _is_lone(spans)]
        turns = [spans for spans in traces if not _is_lone(spans)] + ([lone] if lone else [])
        timelines: dict[tuple[str, str | None], Member] = {}
        ids: dict[Agent, str] = {}
        ids_by_name: dict[str, str] = {}
        for spans in sorted(turns, key=lambda spans: min(span.start for span in spans)):
            for agent in agents_in(spans):
                name = agent.owner.name if agent.owner else ""
                parent = ids.get(agent.parent) if agent.parent else None
                if parent and agent.owner:
                    ids[agent] = f"{conversation}/{name}-{agent.owner.id}"
                else:
                    ids[agent] = ids_by_name.setdefault(name, f"{conversation}/{name}" if ids_by_name else conversation)
                timeline = timelines.setdefault((ids[agent], parent), Member())
                timeline.at(agent.work[0].start)
                if not (agent.work[0].prompted and agent.work[0].parent is None):
                    timeline.start_turn()
                self._complete &= add_steps(timeline, agent.work)
        return related(timeline.run(id, parent) for (id, parent), timeline in timelines.items())


def _is_lone(spans: list[Span]) -> bool:
    return len(spans) == 1 and spans[0].parent is None


FORMAT = Format(name="otel", recognises=lambda row: next(span_rows(row), None) is not None, reader=_Spans)
