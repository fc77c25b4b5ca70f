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
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
def test_chat_calls_from_a_server_that_does_not_number_them(index, ids):
    reply = openai_chat.Reply()
    for id, arguments in [(ids[0], '{"n":'), (None, "1}"), (ids[1], {"n": 2}), (None, "")]:
        call = {"id": id, "function": {"name": "read", "arguments": arguments}, **index}
        reply.add({"choices": [{"delta": {"tool_calls": [call]}}]})
    calls = map(reply.call_in, reply.blocks)
    expected = [(ids[0], "read", '{"n":1}'), (ids[1], "read", '{"n":2}')]
    assert [(call.id, call.tool, call.args) for call in calls] == expected
