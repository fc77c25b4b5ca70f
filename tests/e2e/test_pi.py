"""pi, the real program."""

from tests.e2e.scenes import REFUSAL, Job, only, scanned, seen
from tests.scripted import Call, Reply

pytestmark = only("pi")

CHANT = "Let me check the settings file once more. " * 3000


def test_installed_twice_it_counts_each_call_once_and_a_script_can_tell_the_stop(program, model):
    program.install()
    program.install("--project", ".")
    job = Job(program, "seq 5000; exit 3")  # So long that it is saved to a file, under a new name each time.
    script = model.script(*[job.call] * 8)
    done = program.turn(script)

    assert (job.runs, seen(script, of=8), program.was_stopped(done)) == (2, (2, 3, 5), True)
    assert [(run["format"], scanned(run)) for run in program.scan()] == [("pi", (2, 3, 5))]


def test_calls_to_an_unknown_tool_get_advice_and_then_end_the_turn(program, model):
    program.install()
    script = model.script(*[Call("teleport", {"to": "home"})] * 8)
    done = program.turn(script)

    assert (seen(script, of=8), program.was_stopped(done)) == ((2, None, 5), True)


def test_a_chant_is_cut_and_kept_from_the_next_turn_but_a_finished_one_is_not(program, model):
    program.install()
    assert program.was_stopped(program.turn(model.script(Reply(text=CHANT, pace=0.01))))
    after = model.script(Job(program).call, CHANT[:5000])
    done = program.turn(after, resume=True)

    assert after.requests[0].text.count("settings file") < 10
    assert (done.returncode, REFUSAL in after.requests[-1].text, len(program.logged_stops())) == (0, False, 1)
