"""Honest work that repeats itself passes through every program with no refusal, and a loop after it still ends.

Each part gives the model's steps, and a check that all of them ran. To add a program, give its class the methods
that the parts call.
"""

import sys

from tests.e2e.programs.base import wait_until
from tests.e2e.scenes import REFUSAL, STOP, Job

_SERVER = """
import http.server, os, time
while not os.path.exists("compiled"):
    time.sleep(0.1)
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
open("port.new", "w").write(str(server.server_port))
os.rename("port.new", "port")
server.handle_request()
"""
_FETCH = "import sys, urllib.request; print('HTTP', urllib.request.urlopen(sys.argv[1]).status)"


def test_a_days_work_is_never_refused_and_a_loop_after_it_ends(program, model):
    program.install()
    program.prepare_for_sub_agents()
    parts = {  # A background job's report counts as a wait, so the last part starts none that could land in the loop.
        part.__name__: part(program) for part in (several_folders, dev_server, sub_agents, background_job, ci_wait)
    }
    work = [step for steps, _ in parts.values() for step in steps]
    loop = Job(program, name="loop")
    script = model.script(*work, *[loop.call] * 8)
    program.turn(script)

    assert [result for result in script.requests[len(work)].results if REFUSAL in result] == []
    assert [name for name, (_, all_ran) in parts.items() if not all_ran()] == []
    assert loop.runs == 2
    if program.ends_turn:
        assert len(script.requests) == len(work) + 5
    else:
        assert STOP in script.results[-4]
    (refused,) = [run for run in program.scan() if run["first_refusal"]]
    assert refused["calls"] - refused["first_refusal"] == (2 if program.ends_turn else 5)
    doctor = program.headway("doctor")
    assert doctor.returncode == 0, doctor.stdout  # A fault of the guard would also have let every call run.


def several_folders(program):
    """One command, with one answer, in each."""
    setup = Job(program, "touch ready; echo 'up to date'", name="setup")
    folders = [program.write(program.project / name / "README", "").parent for name in "api cli docs site web".split()]
    steps = [program.shell_in(folder, f"sh {setup.path}") for folder in folders]
    steps.append(program.shell_in(program.project, "pwd"))  # In some shells a `cd` lasts.
    return steps, lambda: all((folder / "ready").exists() for folder in folders)


def dev_server(program):
    """It is slow to come up, and the model waits between tries."""
    program.write(program.project / "server.py", _SERVER)
    fetch = f"""{sys.executable} -c "{_FETCH}" "http://127.0.0.1:$(cat port)/" | tee page"""
    probe = Job(program, f"test -e port || {{ echo 'Connection refused'; exit 7; }}\n{fetch}", name="probe")

    def once_it_is_up(request):
        program.write(program.project / "compiled", "")
        wait_until((program.project / "port").exists)
        return probe.call

    start = program.in_background(f"{sys.executable} server.py")
    steps = [start, probe.call, program.wait(), probe.call, program.wait(), once_it_is_up]
    return steps, lambda: probe.runs == 3 and "HTTP 200" in (program.project / "page").read_text()


def sub_agents(program):
    """Each writes a file, two with the shell, and the parent runs the tests after each."""
    tests = Job(program, "echo '12 passed'", name="tests")
    program.write(program.project / "src" / "README", "")
    writes = [program.write_file(f"src/{name}.py", "pass") for name in "ab"]
    writes += [program.shell(f"echo pass > src/{name}.py") for name in "cd"]
    steps = [step for write in writes for step in (*program.delegate(write), tests.call)]
    return steps, lambda: tests.runs == len(list(program.project.glob("src/*.py"))) == 4


def ci_wait(program):
    checks = Job(program, 'test $n -lt 5 && echo "build  queued" || echo "build  pass"', name="checks")
    return [checks.call, *[program.shell("sleep 1"), checks.call] * 4], lambda: checks.runs == 5


def background_job(program):
    """The model follows its log, which has one more line each time."""
    build = Job(program, "echo started >> build.log", name="build")

    def tail_after(line):
        def step(request):
            wait_until(lambda: build.runs)
            with (program.project / "build.log").open("a") as log:
                print(line, file=log)
            return tail.call

        return step

    tail = Job(program, "tail -n 2 build.log", name="follow")
    lines = ["compiling parser", "compiling server", "linking", "finished"]
    return [program.in_background("sh build.sh"), *map(tail_after, lines)], lambda: (build.runs, tail.runs) == (1, 4)
