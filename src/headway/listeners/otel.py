"""A listener for OpenTelemetry: an event on the current span, and a counter."""

from headway._core.verdict import Intervention
from headway._version import __version__

try:
    from opentelemetry import metrics, trace
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("this listener needs opentelemetry-api; install Headway's `otel` extra") from error

__all__ = ["OpenTelemetryListener"]


class OpenTelemetryListener:
    """For `Guard(listeners=[...])`. A provider that is left out is the global one, even if that is set later.

    `include_message` adds the text that the model is told, which may quote arguments and results.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        include_message: bool = False,
    ) -> None:
        self._tracer = trace.get_tracer("headway", __version__, tracer_provider)
        self._counter = metrics.get_meter("headway", __version__, meter_provider).create_counter(
            "headway.interventions", unit="{intervention}", description="Advice, refusals and stops"
        )
        self._include_message = include_message

    def __call__(self, event: Intervention) -> None:
        # Not the tool: a model can invent names without end, and each would start a time series.
        labels: dict[str, str | int] = {
            "headway.kind": event.kind,
            "headway.rule": event.rule,
            "headway.observed": event.observed,
        }
        self._counter.add(1, labels)
        attributes: dict[str, str | int] = {
            **labels,
            "gen_ai.conversation.id": event.conversation,
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.call.id": event.call_id,
            "headway.count": event.count,
            "headway.reason": event.reason,
        }
        if event.agent is not None:
            attributes["gen_ai.agent.id"] = event.agent
        if self._include_message:
            attributes["headway.message"] = event.message
        span = trace.get_current_span()
        if span.get_span_context().is_valid:
            span.add_event("headway.intervention", attributes)
        else:  # The agent is not traced, and the event would be lost.
            with self._tracer.start_as_current_span("headway") as own:
                own.add_event("headway.intervention", attributes)
