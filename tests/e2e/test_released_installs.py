"""The hooks and plugins that the first release installed, in the real programs, with today's package."""

import json

from tests.e2e.scenes import Job, only, seen
from tests.hosts.released import files_of


@only("openclaw", "opencode", "claude-code", "codex", "gemini-cli")
def test_a_loop_is_still_ended(program, model):
    for path, text in files_of(program.name, program.home).items():
        program.write(path, merged(json.loads(path.read_text()), json.loads(text)) if path.exists() else text)
    if program.name == "openclaw":  # `install` added it to any list of allowed plugins.
        settings = json.loads((program.home / ".openclaw/openclaw.json").read_text())
        if allowed := settings["plugins"].get("allow"):
            allowed.append("headway")
        program.write(".openclaw/openclaw.json", settings)
    if program.name == "codex":
        program.approve()
    job = Job(program)
    script = model.script(*[job.call] * 6)
    program.turn(script)

    assert (job.runs, seen(script, of=6)) == (2, (2, 3, 5))
    doctor = program.headway("doctor")
    assert doctor.returncode == 0, doctor.stdout


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}
