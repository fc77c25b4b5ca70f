"""The model APIs' own lists of messages, which `_wire` reads."""

from headway._transcripts.interface import Dialect
from headway._wire import anthropic, openai_chat, openai_responses

ANTHROPIC, CHAT, RESPONSES = FORMATS = [
    Dialect(name=api.NAME, recognises=api.recognises, events_of=api.events_of)
    for api in (anthropic, openai_chat, openai_responses)
]
