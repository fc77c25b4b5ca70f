import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headway._wire import openai_chat
from headway._wire.framing import SSE, Splitter


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, 70), max_size=20))
def test_however_a_stream_is_split_its_events_and_bytes_are_the_same(end, cuts):
    stream = b': hi\n\nevent: a\ndata: {"a":\ndata: 1}\n\ndata: [DONE]\n\n'.replace(b"\n", end)
    splitter, cuts = Splitter(SSE), sorted(cuts)
    raws = [raw for a, b in zip([0, *cuts], [*cuts, None], strict=True) for raw in splitter.split(stream[a:b])]
    assert b"".join(raws) + splitter.unfinished == stream
    assert [event for event in map(SSE.decode, raws) if event] == [{"a": 1}, "[DONE]"]


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_chat_calls_from_a_server_that_does_not_number_them(index):
    reply = openai_chat.Reply()
    for id, arguments in [("a", '{"n":'), (None, "1}"), ("b", {"n": 2})]:
        call = {"id": id, "function": {"name": "read", "arguments": arguments}, **index}
        reply.add({"choices": [{"delta": {"tool_calls": [call]}}]})
    calls = map(reply.call_in, reply.blocks)
    assert [(call.id, call.tool, call.args) for call in calls] == [("a", "read", '{"n":1}'), ("b", "read", '{"n":2}')]
