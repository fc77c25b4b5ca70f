"""A model that never changes course, and what the guard does to it."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

from headway import Guard, Policy

PRESETS = ("redcode", "openclaw", "default")
LEFT_ALONE = (None, None, None)


class Call(NamedTuple):
    tool: str
    args: object
    result: object
    error: bool = False


@dataclass
class Story:
    """Call numbers, from 1."""

    advised: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    ran: list = field(default_factory=list)
    stopped: int | None = None
    verdicts: dict = field(default_factory=dict)

    @property
    def firsts(self):
        return next(iter(self.advised), None), self.refusal, self.stopped

    @property
    def refusal(self):
        return next(iter(self.refused), None)

    @property
    def rule(self):
        return self.verdicts[self.refusal].rule


def chat_under(preset="default", **settings):
    chat = Guard(Policy.preset(preset, **settings)).conversation("test")
    chat.start_turn()
    return chat


def drive(steps, preset="default", *, chat=None, **settings):
    """Each step is a Call, or a list of parallel Calls. Ends at the step that is stopped."""
    chat = chat or chat_under(preset, **settings)
    story, number = Story(), 0
    for label, step in enumerate(steps):
        running = []
        for call in step if isinstance(step, list) else [step]:
            number += 1
            verdict = story.verdicts[number] = chat.check(call.tool, call.args, step=label)
            if verdict.action == "allow":
                running.append((number, call, verdict.call_id))
            else:
                story.refused.append(number)
            if verdict.action == "stop":
                story.stopped = story.stopped or number
        for ran, call, call_id in running:
            story.ran.append(ran)
            story.verdicts[ran] = after = chat.record(call.result, call_id=call_id, error=call.error)
            if after.message:
                story.advised.append(ran)
        if story.stopped:
            break
    return story


def shell(command, result="", error=False):
    return Call("exec", {"command": command}, result, error)


def edit(old, new, result="The file app.py has been updated."):
    return Call("edit", {"path": "app.py", "old_string": old, "new_string": new}, result)


def read(name):
    return Call("read", {"path": f"{name}.py"}, f"def {word(name)}():\n    return {word(f'{name}!')}")


def word(seed):
    return "".join(random.Random(str(seed)).choices("abcdefghijklmnopqrstuvwxyz", k=9))


def token(seed):
    return f"{random.Random(str(seed)).getrandbits(96):024x}"
