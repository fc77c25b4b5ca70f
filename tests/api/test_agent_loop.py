"""A whole hand-written agent loop, guarded in each of the three ways."""

import asyncio
import inspect
import json
import runpy
from pathlib import Path

import pytest

from headway import Guard, Policy, judge
from tests.driving import chat_under

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def by_check_and_record(policy, tool):
    chat = Guard(policy).conversation("c")

    def answer(messages, call):
        verdict = chat.check(call["function"]["name"], call["function"]["arguments"], call_id=call["id"])
        if verdict.action != "allow":
            return verdict.message, chat.stopped
        result = tool(**json.loads(call["function"]["arguments"]))
        advice = chat.record(result, call_id=call["id"]).message
        return f"{result}\n\n{advice}" if advice else result, chat.stopped

    return answer


def by_wrapping(policy, tool):
    chat = Guard(policy).conversation("c")
    wrapped = chat.wrap(tool)
    return lambda messages, call: (wrapped(**json.loads(call["function"]["arguments"])), chat.stopped)


def by_judging(policy, tool):
    def answer(messages, call):
        verdict = judge(messages, call["function"]["name"], call["function"]["arguments"], policy=policy)
        return verdict.message or tool(**json.loads(call["function"]["arguments"])), verdict.action == "stop"

    return answer


def run_agent(guarding, policy, most_steps=8):
    """The model asks for one lookup for ever. Gives the results that it got, and how often the tool ran."""
    runs = []

    def lookup(city):
        runs.append(city)
        return "No such city"

    answer, messages = guarding(policy, lookup), [{"role": "user", "content": "Weather?"}]
    for step in range(most_steps):
        call = {"id": f"c{step}", "function": {"name": "lookup", "arguments": '{"city": "Atlantis"}'}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        result, stopped = answer(messages, call)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if stopped:
            break
    return [message["content"] for message in messages if message["role"] == "tool"], len(runs)


each_way = pytest.mark.parametrize("guarding", [by_check_and_record, by_wrapping, by_judging])


@each_way
@pytest.mark.parametrize("mode", ["off", "observe"])
def test_with_the_guard_off_the_call_runs_untouched(guarding, mode):
    assert run_agent(guarding, Policy(mode=mode)) == (["No such city"] * 8, 8)


@each_way
def test_at_2_and_3_the_tool_runs_once_and_every_call_is_answered(guarding):
    (first, correction, last), runs = run_agent(guarding, Policy(refuse_at=2, stop_at=3))
    assert (first, runs) == ("No such city", 1)
    assert "did not run" in correction and "Atlantis" in correction and "No such city" in correction
    assert "the turn is ended" in last and "the turn is ended" not in correction


@each_way
def test_by_default_the_tool_runs_twice_and_the_fifth_call_ends_the_turn(guarding):
    results, runs = run_agent(guarding, None)
    assert (len(results), runs) == (5, 2)


def test_judge_starts_afresh_at_a_persons_message_and_takes_a_list_without_the_call():
    call = {"id": "c", "function": {"name": "read", "arguments": "{}"}}
    step = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "same"}]
    assert judge(step * 2, "read", {}).action == "refuse"
    assert judge(step * 2, "read", {"path": "b"}).action == "allow"
    assert judge([*step * 2, {"role": "user", "content": "Again"}], "read", {}).action == "allow"


def test_judge_lets_the_call_run_when_the_messages_are_junk(caplog):
    assert judge(7, "read", {}).action == "allow"
    assert "fault in judge" in caplog.text


def test_a_wrapped_function_keeps_its_looks_and_knows_its_arguments_by_name():
    @chat_under().wrap
    def area(width: int, height: int = 1) -> dict:
        """Multiply."""
        return {"area": width * height}

    assert (area.__name__, area.__doc__) == ("area", "Multiply.")
    assert list(inspect.signature(area).parameters) == ["width", "height"]
    assert area(2, 3) == {"area": 6}
    assert area(height=3, width=2).keys() == {"area", "headway"}
    assert "did not run" in area(2, height=3)


def test_a_wrapped_function_that_raises_still_raises_and_is_refused():
    @chat_under().wrap
    def divide():
        return 1 / 0

    for notes in (0, 1):
        with pytest.raises(ZeroDivisionError) as raised:
            divide()
        assert len(getattr(raised.value, "__notes__", [])) == notes
    assert "division by zero" in divide()


def test_an_async_function_is_guarded_and_a_cancelled_call_is_not_counted():
    started = []

    @chat_under().wrap
    async def fetch():
        started.append(True)
        await asyncio.sleep(0)
        return "same"

    async def main():
        for _ in range(5):
            task = asyncio.create_task(fetch())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
        return [await fetch() for _ in range(3)]

    first, advised, refused = asyncio.run(main())
    assert (first, len(started)) == ("same", 7)
    assert advised.startswith("same\n\n[headway]") and "did not run" in refused


def test_the_demo_cuts_off_the_clock(monkeypatch, capsys, caplog):
    caplog.set_level("WARNING", "headway")  # Restores the level that the demo sets.
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    runpy.run_path(str(DEMO), run_name="__main__")
    printed = capsys.readouterr().out
    assert "refuse" in printed and "The turn was ended" in printed
