import pytest

from headway import Guard
from tests import needs
from tests.stores.repeating import LOOP, repeat

tracing, metering = needs.module("opentelemetry.sdk.trace"), needs.module("opentelemetry.sdk.metrics")
OpenTelemetryListener = needs.module("headway.listeners.otel").OpenTelemetryListener


class Telemetry:
    """The real SDK, exporting to memory."""

    def __init__(self):
        self.spans = needs.module("opentelemetry.sdk.trace.export.in_memory_span_exporter").InMemorySpanExporter()
        self.tracers = tracing.TracerProvider()
        self.tracers.add_span_processor(needs.module("opentelemetry.sdk.trace.export").SimpleSpanProcessor(self.spans))
        self.metrics = needs.module("opentelemetry.sdk.metrics.export").InMemoryMetricReader()
        self.meters = metering.MeterProvider(metric_readers=[self.metrics])

    def loop(self, **options):
        listener = OpenTelemetryListener(tracer_provider=self.tracers, meter_provider=self.meters, **options)
        assert (
            repeat(Guard(listeners=[listener]).conversation("chat", agent="scout"), 5, "cat SECRET", "SECRET") == LOOP
        )

    def everything(self):
        return "".join(item.to_json() for item in (*self.spans.get_finished_spans(), self.metrics.get_metrics_data()))


@pytest.fixture
def telemetry(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    return Telemetry()


def test_events_go_on_the_current_span(telemetry):
    with telemetry.tracers.get_tracer("agent").start_as_current_span("turn"):
        telemetry.loop()
    (span,) = telemetry.spans.get_finished_spans()
    assert [event.name for event in span.events] == ["headway.intervention"] * 4
    assert dict(span.events[1].attributes) == {
        "gen_ai.agent.id": "scout",
        "gen_ai.conversation.id": "chat",
        "gen_ai.tool.call.id": "headway-3",
        "gen_ai.tool.name": "exec",
        "headway.count": 3,
        "headway.kind": "refusal",
        "headway.observed": False,
        "headway.reason": "exec ran 2 times with the same arguments, and the answer did not change",
        "headway.rule": "generic_repeat",
    }


def test_outside_a_span_each_event_gets_one(telemetry):
    telemetry.loop()
    assert [(span.name, len(span.events)) for span in telemetry.spans.get_finished_spans()] == [("headway", 1)] * 4


def test_the_counter(telemetry):
    telemetry.loop()
    (metric,) = telemetry.metrics.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = metric.data.data_points
    assert metric.name == "headway.interventions"
    assert {point.attributes["headway.kind"]: point.value for point in points} == {"advice": 1, "refusal": 2, "stop": 1}
    assert set(points[0].attributes) == {"headway.kind", "headway.rule", "headway.observed"}


@pytest.mark.parametrize("options", [{}, {"include_message": True}])
def test_arguments_and_results_are_exported_only_on_request(telemetry, options):
    telemetry.loop(**options)
    assert ("SECRET" in telemetry.everything()) == bool(options)


def test_with_no_sdk_set_up_it_does_nothing(caplog):
    assert repeat(Guard(listeners=[OpenTelemetryListener()]).conversation("chat"), 5) == LOOP
    assert not [record for record in caplog.records if record.exc_info]
