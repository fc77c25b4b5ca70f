"""What Headway does in every program. Only the model is scripted."""

import shutil
import site
import sysconfig
import venv
from pathlib import Path

from tests.e2e.scenes import ADVICE, REFUSAL, Job, scanned, seen


def test_a_repeated_call_is_refused_until_the_person_asks_for_it_again(program, model):
    program.install()
    job = Job(program)
    looping = model.script(*[job.call] * 8)
    done = program.turn(looping)

    assert job.runs == 2
    assert seen(looping, of=8) == (2, 3, 5)
    assert REFUSAL in looping.requests[3].results[-1]
    assert "nothing to report" in looping.requests[3].results[-1]
    assert len(looping.requests) == (5 if program.ends_turn else 9)
    if program.ends_turn:
        assert "headway" in (done.stdout + done.stderr).lower(), "the person is not told why the turn ended"
    else:
        assert "3 more calls refused after that" in program.headway("log").stdout

    next_turn = model.script(*[job.call] * 10)  # "No, really, run it ten times."
    program.turn(next_turn, resume=True)
    assert looping.mark in next_turn.requests[0].text, "it is not the same conversation"
    assert (job.runs, len(next_turn.requests)) == (12, 11)

    (run,) = program.scan()
    assert scanned(run) == (2, 3, 5)
    assert run["calls"] == (5 if program.ends_turn else 8) + 10
    assert len(run["loops"]) == 1
    doctor = program.headway("doctor")
    assert doctor.returncode == 0, doctor.stdout


def test_an_advancing_poll_is_left_alone_and_a_loop_on_the_clock_is_cut_off(program, model):
    program.install()
    poll = Job(program, 'echo "build running: $n of 24 targets done"')
    script = model.script(*[poll.call] * 24, *[program.shell("date +%S")] * 30)
    program.turn(script)

    assert poll.runs == 24
    assert REFUSAL not in script.requests[24].text
    verdicts = _, refusal, stop = seen(script, of=24 + 30)
    assert refusal <= 24 + 21
    assert stop == refusal + 2
    assert [scanned(run) for run in program.scan()] == [verdicts]


def test_a_deleted_environment_blocks_nothing(program, model, tmp_path):
    """Only the real program shows what it makes of a hook that cannot start. Other faults are in tests/hosts."""
    environment = tmp_path / "venv"
    program.install(python=_new_environment(environment))
    shutil.rmtree(environment)
    job = Job(program)
    script = model.script(*[job.call] * 4)
    done = program.turn(script)

    assert (done.returncode, job.runs, len(script.requests)) == (0, 4, 5)
    assert all("nothing to report" in result for result in script.results[-4:])
    assert ADVICE not in script.requests[-1].text
    doctor = program.headway("doctor")
    assert doctor.returncode == 1, doctor.stdout
    assert str(environment) in doctor.stdout


def _new_environment(folder):
    """The Python of a virtual environment that has this one's packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    return folder / "bin" / "python"
