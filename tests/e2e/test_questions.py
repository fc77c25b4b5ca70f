"""A person's answer to the agent's question is a wait, so the call that it was about may be tried again."""

import time

from tests.e2e.scenes import REFUSAL, Job, only
from tests.e2e.screens import Screen
from tests.scripted import Call

_QUESTION = "Have you logged in?"
_OPTIONS = [{"label": "Done", "description": "I have."}, {"label": "Not yet", "description": "I have not."}]
_ASKED = {"question": _QUESTION, "header": "Login", "options": _OPTIONS}
_CHOICE = {"type": "string", "enum": ["Done", "Not yet"]}
_TOOLS = {
    "claude-code": Call("AskUserQuestion", {"questions": [_ASKED | {"multiSelect": False}]}),
    "codex": Call("request_user_input", {"questions": [_ASKED | {"id": "login"}]}),
    "copilot-cli": Call("ask_user", {"message": _QUESTION, "requestedSchema": {"properties": {"login": _CHOICE}}}),
    "gemini-cli": Call("ask_user", {"questions": [_ASKED | {"type": "choice"}]}),
    "opencode": Call("question", {"questions": [_ASKED]}),
}


@only(*_TOOLS)
def test_a_check_may_be_made_again_after_the_person_has_answered(program, model):
    if program.name == "codex":
        program.set("features.default_mode_request_user_input = true")
    program.install()
    job = Job(program, "echo 'not logged in'; exit 1")
    script = model.script(job.call, job.call, _TOOLS[program.name], job.call, "All finished.")
    with Screen(program) as screen:
        screen.say(script.prompt)
        screen.wait_for("Not yet")
        time.sleep(1)  # The dialog takes no key at once.
        screen.press("Enter")
        screen.wait_for("All finished.")
    assert (job.runs, REFUSAL in script.requests[-1].text) == (3, False)
