"""The ways in which spans are written as JSON: OTLP, the Python SDK's `to_json`, and the flat exports of viewers."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from headway._transcripts.interface import Row
from headway._wire.fields import first_of, keyword, label, object_at, objects


class RawSpan(Struct):
    trace: str
    id: str
    parent: str | None
    name: str
    start: float
    end: float
    attributes: Row
    events: dict[str, Row]
    """The attributes of the last event of each name."""
    failed: bool
    status_message: str | None


def span_rows(row: Row) -> Iterator[Row]:
    """The row itself if it is a span, or else the spans that it holds."""
    if _span_id(row) is not None and any(key.startswith("attributes") for key in row):
        yield row
        return
    for key in ("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "spans"):
        if isinstance(row.get(key), list):
            for inner in objects(row[key], key):
                yield from [inner] if key == "spans" and _span_id(inner) is not None else span_rows(inner)


def raw_span(row: Row) -> RawSpan:
    context, status = object_at(row, "context"), object_at(row, "status") or row
    parent = first_of(row, "parentSpanId", "parent_span_id", "parent_id") or object_at(row, "parent").get("span_id")
    code = first_of(status, "code", "status_code")
    events = objects(first_of(row, "events", "span_events"), "a span's events")
    start = _time(first_of(row, "startTimeUnixNano", "start_time_unix_nano", "start_time"))
    attributes = _attributes(row)
    if "span_kind" in row:  # Phoenix moves it out of the attributes.
        attributes.setdefault("openinference.span.kind", row["span_kind"])
    return RawSpan(
        trace=_hex(first_of(row, "traceId", "trace_id", "context.trace_id") or context.get("trace_id"), 32) or "",
        id=_hex(_span_id(row), 16) or "",
        parent=_hex(parent, 16),
        name=label(row.get("name")) or "",
        start=start,
        end=_time(first_of(row, "endTimeUnixNano", "end_time_unix_nano", "end_time")) or start,
        attributes=attributes,
        events={keyword(first_of(event, "name", "event_name")): _attributes(event) for event in events},
        failed=label(code) == "2" or keyword(code).endswith("error"),
        status_message=label(first_of(status, "message", "description", "status_message")),
    )


def _span_id(row: Row) -> object:
    return first_of(row, "spanId", "span_id", "context.span_id") or object_at(row, "context").get("span_id")


def _hex(id: object, digits: int) -> str | None:
    text = f"{id:0{digits}x}" if isinstance(id, int) else (label(id) or "").removeprefix("0x")
    return text if text.strip("0") else None


def _time(value: Any) -> float:
    """Only to order the spans of one file, so the unit does not matter."""
    try:
        return float(value or 0)
    except ValueError:
        moment = datetime.fromisoformat(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _attributes(holder: Row) -> Row:
    """Under their dotted names."""
    given = holder.get("attributes")
    if isinstance(given, list):
        return _pairs(given)
    columns = {key.removeprefix("attributes."): value for key, value in holder.items() if key.startswith("attributes.")}
    return {key: value for key, value in (given or columns).items() if value is not None}


def _pairs(pairs: object) -> Row:
    return {pair["key"]: _any_value(object_at(pair, "value")) for pair in objects(pairs, "attributes")}


def _any_value(value: Row) -> object:
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_any_value(item) for item in objects(value[kind].get("values"), kind)]
    if kind.startswith("kvlist"):
        return _pairs(value[kind].get("values"))
    return int(inner) if kind.startswith("int") and isinstance(inner, str) else inner  # 64 bits are written as text.
