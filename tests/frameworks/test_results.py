"""Conformance: results that are not only text, and what a tool says of itself."""

import struct
import zlib
from base64 import b64encode, urlsafe_b64encode
from itertools import repeat
from random import Random

from tests.frameworks.drivers import Ending
from tests.frameworks.loops import LADDER, kinds, loop, told


def png(seed):
    """A square of speckles."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    speckles = Random(seed)
    rows = b"".join(b"\0" + speckles.randbytes(50) for _ in range(50))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 50, 50, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def test_a_tool_that_shows_a_new_picture_each_time_keeps_running(model, agent):
    agent.tools.pictures = map(png, range(12))
    assert agent.say(model.script(*[agent.call("show_page", {})] * 12)) == Ending("Done.", None)
    assert len(agent.tools.ran) == 12


def test_the_same_picture_is_a_repeat_and_advice_leaves_it_a_picture(model, agent, heard):
    agent.tools.pictures = repeat(png(7))
    script = loop(model, agent.call("show_page", {}))
    assert agent.say(script).stop
    assert kinds(heard) == LADDER and told(script, heard[0])
    data = {encode(png(7)).decode() for encode in (b64encode, urlsafe_b64encode)}
    assert sum(map(script.requests[-1].text.count, data)) == 2
    assert not any(text in result for text in data for result in script.results[:2])


def test_one_answer_to_varied_arguments_is_a_loop_only_if_the_tool_just_looks(model, agent, heard):
    items = "apples bread cheese dates eggs figs grapes honey".split()
    script = model.script(*(agent.call(tool, {"item": item}) for tool in ("add_omega", "add_alpha") for item in items))
    agent.play("with_mcp", script)
    assert "the usual stock" in script.results[0]
    assert {event.tool[-5:] for event in heard} == {"alpha"}
    assert "refusal" in kinds(heard)
