"""What `wrap` does to results and exceptions that are not plain text."""

import asyncio
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from headway import Guard


def second_result(result):
    """The second identical result is the one that gets advice."""
    tool = Guard().conversation("c").wrap(lambda: result, name="show")
    assert tool() is result
    return tool()


@pytest.mark.parametrize(
    ("picture", "kind"),
    [
        ({"type": "image", "source": {"type": "base64", "data": "cGl4ZWxz"}}, "text"),
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,cGl4ZWxz"}}, "text"),
        ({"type": "input_image", "image_url": "data:image/png;base64,cGl4ZWxz"}, "input_text"),
        (SimpleNamespace(type="image", data="cGl4ZWxz"), "text"),
    ],
)
def test_content_blocks_gain_a_text_block_of_their_own_api(picture, kind):
    blocks = [picture]
    kept, advice = second_result(blocks)
    assert kept is picture and blocks == [picture]
    assert advice["type"] == kind and advice["text"].startswith("[headway]")


def test_any_other_list_becomes_text():
    assert second_result([{"type": "oak"}, 2]).startswith('[{"type":"oak"},2]\n\n[headway]')


def test_binary_data_is_left_as_it_is():
    assert second_result(b"\x89PNG\r\n") == b"\x89PNG\r\n"


@dataclass(frozen=True)
class Declined(Exception):
    code: int


@pytest.mark.parametrize("is_async", [False, True])
def test_a_frozen_exception_is_raised_as_itself_with_the_advice(is_async):
    def pay():
        raise Declined(402)

    async def apay():
        pay()

    async def attempt():
        try:
            await tool() if is_async else tool()
        except Declined as error:
            return error

    tool = Guard().conversation("c").wrap(apay if is_async else pay)
    first, second = (asyncio.run(attempt()) for _ in range(2))
    assert (first.code, second.code, hasattr(first, "__notes__")) == (402, 402, False)
    assert second.__notes__[0].startswith("[headway]")
