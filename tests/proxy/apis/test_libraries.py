"""Real client libraries that speak Ollama's API or Gemini's, or write calls as text. Each runs in one process."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.proxy.apis.libraries import LIBRARIES, TOPICS
from tests.proxy.provider import Says
from tests.proxy.running import installed

OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MSWEA_SILENT_STARTUP": "1",
}
DONE, ACCOUNT, SUBMIT = "I read it all.", "Page 1 told me nothing.", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def reader(body):
    """It asks for the page after the last that it has seen, whatever the guard says, in the form that it was taught."""
    seen = json.dumps(body)
    page = max(map(int, re.findall(r"Page (\d+) is about", seen)), default=0) + 1
    answer = ACCOUNT if "what is still unknown" in seen else DONE if page > len(TOPICS) else None
    args, command = {"page": page, "style": {"font": {"bold": True}}}, SUBMIT if answer else f"cat page-{page}"
    if "mswea_bash_command" in seen:
        return f"THOUGHT: {answer or 'Next.'}\n\n```mswea_bash_command\n{command}\n```"
    if "COMPLETE_TASK" in seen:
        return Says(answer or "Next.", [("bash", {"command": command})])
    if "Action Input:" in seen:
        return "Thought: So.\n" + (f"Answer: {answer}" if answer else f"Action: read\nAction Input: {json.dumps(args)}")
    if "code blobs" in seen:
        return "Thought: So.\n<code>\n" + (f"final_answer({answer!r})\n" if answer else f"print(read(**{args}))\n")
    if "final_answer" in seen and answer:
        return Says(calls=[("final_answer", {"answer": answer})])
    return answer or Says("Next.", [("read", args)])


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_loop_is_ended_and_healthy_work_is_left_alone(model, model_proxy, library, tmp_path):
    model.follow(reader)
    command = [installed("agents/bin/python"), "-P", Path(__file__).with_name("libraries.py"), library, model_proxy.url]
    env = OFFLINE | {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=tmp_path, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    is_mini = library == "mini-swe-agent"
    for mode, scenes in json.loads(done.stdout.splitlines()[-1]).items():
        runs = {scene: each["runs"] for scene, each in scenes.items()}
        assert runs == {"blank": 2, "broken": 2, "full": 12, "blank, beside": 2, "full, beside": 13}, mode
        for scene, said in ((scene, each["said"]) for scene, each in scenes.items()):
            if scene.startswith("full"):
                assert DONE in said and "[headway]" not in said and said.startswith("Submitted") == is_mini, mode
            else:
                assert "[headway] The turn was ended: " in said, (mode, scene)
                assert said.startswith("RepeatedFormatError") if is_mini else ACCOUNT in said, (mode, scene)
    healthy = [seen for seen in map(json.dumps, model.seen) if "Page 1 is about" in seen and "Nothing here" not in seen]
    assert len(healthy) == 12 * len(LIBRARIES[library]) and not any("[headway]" in seen for seen in healthy)
