"""What the end-to-end tests share: a job that counts its runs, and the verdicts as the model saw them."""

import pytest

ADVICE = "[headway] "
REFUSAL = "[headway] This call did not run"
STOP = "the turn is ended"


def only(*names):
    """Marks a test, or as `pytestmark` a file, as being for these programs."""
    return pytest.mark.parametrize("program", names, indirect=True)


class Job:
    """A shell script in the project. `$n` in its body is the number of this run."""

    def __init__(self, program, body="echo 'nothing to report'", name="job"):
        self._log = program.write(f"{name}.log", "")
        counting = f"echo >>'{self._log}'\nn=$(($(wc -l <'{self._log}')))\n"
        self.path = program.write(program.project / f"{name}.sh", f"{counting}{body}\n")
        self.call = program.shell(f"sh {name}.sh")

    @property
    def runs(self):
        return len(self._log.read_text())


def seen(script, *, of):
    """The numbers of the first advised, refused and stopped calls, in a script of `of` steps with one call each."""

    def first(text):
        return next((number for number, request in enumerate(script.requests) if text in request.text), None)

    ended_at = len(script.requests) if len(script.requests) <= of else None
    advice, refusal = first(ADVICE), first(REFUSAL)
    return None if advice == refusal else advice, refusal, first(STOP) or ended_at


def scanned(run):
    """The same three numbers, from a line of `headway scan --json`."""
    return run["first_advice"], run["first_refusal"], run["first_stop"]
