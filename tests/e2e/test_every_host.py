"""What Headway does in all five programs. Only the model is scripted."""

import shutil
import site
import sqlite3
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest

from tests.e2e.scenes import ADVICE, REFUSAL, Job, only, scanned, seen


def test_a_repeated_call_is_refused_and_a_new_turn_starts_afresh(program, model):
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

    next_turn = model.script(job.call, job.call)
    program.turn(next_turn, resume=True)
    assert looping.mark in next_turn.requests[0].text, "it is not the same conversation"
    assert (job.runs, len(next_turn.requests)) == (4, 3)

    (run,) = program.scan()
    assert scanned(run) == (2, 3, 5)
    assert run["calls"] == (5 if program.ends_turn else 8) + 2
    doctor = program.headway("doctor")
    assert doctor.returncode == 0, doctor.stdout


def test_a_loop_on_the_clock_is_cut_off(program, model):
    program.install()
    script = model.script(*[program.shell("date +%S")] * 30)
    program.turn(script)

    verdicts = _, refusal, stop = seen(script, of=30)
    assert refusal <= 21
    assert stop == refusal + 2
    assert [scanned(run) for run in program.scan()] == [verdicts]


def test_an_advancing_poll_is_left_alone(program, model):
    program.install()
    poll = Job(program, 'echo "build running: $n of 24 targets done"')
    script = model.script(*[poll.call] * 24)
    program.turn(script)

    assert (poll.runs, len(script.requests)) == (24, 25)
    assert REFUSAL not in script.requests[-1].text
    assert [scanned(run) for run in program.scan()] == [seen(script, of=24)]


def test_a_deleted_environment_blocks_nothing(program, model, tmp_path):
    environment = tmp_path / "venv"
    program.install(python=_new_environment(environment))
    shutil.rmtree(environment)

    assert str(environment) in _doctor_after_an_unhindered_loop(program, model)


@only("openclaw", "opencode")
@pytest.mark.parametrize(("body", "cause"), [("exit 3", "status 3"), ("exec sleep 600", "no answer")])
def test_a_dead_or_hung_child_blocks_nothing(program, model, tmp_path, body, cause):
    python = _new_environment(tmp_path / "venv")
    program.install(python=python)
    python.unlink()
    python.write_text(f'#!/bin/sh\ncase "$*" in *serve*) {body};; esac\n')
    python.chmod(0o755)

    assert cause in _doctor_after_an_unhindered_loop(program, model)


def test_a_bad_policy_blocks_nothing(program, model):
    program.install()
    program.write(program.project / "headway.toml", "refuse_after = 3\n")

    assert "refuse_after" in _doctor_after_an_unhindered_loop(program, model)


def test_a_locked_database_blocks_nothing(program, model):
    program.install()
    program.turn(model.script(program.shell("true")))
    (database,) = (program.home / ".local/state/headway").glob("*.db")
    with closing(sqlite3.connect(database, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert "locked" in _doctor_after_an_unhindered_loop(program, model)


def _new_environment(folder):
    """The Python of a virtual environment that has this one's packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    return folder / "bin" / "python"


def _doctor_after_an_unhindered_loop(program, model):
    job = Job(program)
    script = model.script(*[job.call] * 4)
    done = program.turn(script)

    assert (done.returncode, job.runs, len(script.requests)) == (0, 4, 5)
    assert all("nothing to report" in result for result in script.results[-4:])
    assert ADVICE not in script.requests[-1].text
    doctor = program.headway("doctor")
    assert doctor.returncode == 1, doctor.stdout
    return doctor.stdout
