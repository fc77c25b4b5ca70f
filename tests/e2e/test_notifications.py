"""A stop reaches a person who is not watching, by the program's own way of notifying."""

import json
import re

from tests.e2e.programs.base import wait_until
from tests.e2e.scenes import Job, only
from tests.e2e.screens import Screen
from tests.e2e.telegram import USER, Telegram

_LOST_FOCUS = "\x1b[O"


@only("claude-code", "codex", "copilot-cli", "gemini-cli", "pi")
def test_the_terminal_is_signalled(program, model):
    program.install()
    signal = switch_on_notifications(program)
    job, earlier = Job(program), []

    def once_the_person_has_left(request):
        earlier.append(screen.raw())
        screen.type(_LOST_FOCUS)
        return job.call

    script = model.script(once_the_person_has_left, *[job.call] * 4, "I give up.")
    with Screen(program) as screen:
        screen.say(script.prompt)
        screen.wait_for("The turn is ended at" if program.ends_turn else "I give up.")
        wait_until(lambda: re.search(signal, screen.raw()))
    assert not re.search(signal, earlier[0])


@only("openclaw")
def test_whoever_asked_through_a_channel_is_answered_there(program, model):
    def add_channel(settings):
        settings["plugins"]["allow"].append("telegram")
        access = {"dmPolicy": "allowlist", "allowFrom": [str(USER)], "streaming": {"mode": "off"}}
        settings["channels"] = {"telegram": {"enabled": True, "botToken": "1:dummy", "apiRoot": bot.url, **access}}

    with Telegram() as bot:
        program.settings(add_channel)
        program.install()
        program.start_gateway(channels=True)
        job = Job(program)
        bot.say(model.script(*[job.call] * 8).prompt)
        wait_until(lambda: bot.received)
        bot.say(model.script("You are welcome.").prompt)
        wait_until(lambda: "You are welcome." in bot.received)

    stop, _ = bot.received
    assert (job.runs, stop.startswith("[headway] The turn was ended"), "job.sh" in stop) == (2, True, False)


def switch_on_notifications(program):
    """Gives a pattern for what the terminal is then sent."""
    match program.name:
        case "claude-code":
            return "]9;Headway ended the turn."
        case "pi":
            program.env["PI_PROGRAM_STATUS"] = "1"
            return "state=done"
        case "copilot-cli":
            program.write(".copilot/settings.json", {"beep": True})
            return r"\x1b\[[^\x1b]*\x07"  # A bell that ends no other sequence.
        case "gemini-cli":
            settings = json.loads((program.home / program.hooks_file).read_text())
            settings["general"] |= {"enableNotifications": True, "notificationMethod": "osc9"}
            program.write(program.hooks_file, settings)
            return "]9;Gemini CLI"
        case "codex":
            config = program.home / ".codex/config.toml"
            config.write_text(config.read_text() + '\n[tui]\nnotification_method = "osc9"\n')
            return "]9;I give up."
