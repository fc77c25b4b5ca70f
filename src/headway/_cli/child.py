"""Runs a command as if nothing stood between it and the shell.

It shares our terminal and our process group, so Ctrl-C and Ctrl-Z reach it directly, and a pipeline works as usual.
"""

import asyncio
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from signal import SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2
from typing import Final, NoReturn

_PASSED_ON: Final = (SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2)


class NotStartedError(Exception):
    def __init__(self, program: str, error: OSError) -> None:
        is_missing = isinstance(error, FileNotFoundError)
        has_no_interpreter = is_missing and os.sep in program and os.path.exists(program)
        missing = "the interpreter on its first line was not found" if has_no_interpreter else "it was not found"
        super().__init__(f"cannot run {program}: {missing if is_missing else error.strerror}")
        self.status = 127 if is_missing else 126


class _Witness:
    """A bystander in our process group. A signal that ends it went to the whole group, so the command has it too.

    To pass that one on would double it, and many programs take a second Ctrl-C as "quit without saving".
    """

    def __init__(self) -> None:
        command = ["/bin/sh", "-c", f"trap 'exit {SIGQUIT}' QUIT; read line"]  # Bash would ignore that signal.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={})

    def end(self) -> int:
        """The signal that had ended it already, or 0."""
        self._process.send_signal(SIGCONT)
        self._process.communicate(b"\n")
        return abs(self._process.returncode)


async def run(command: list[str], environ: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    number: int
    for number in (SIGCHLD, SIGTSTP, *_PASSED_ON):
        if number == SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup. The command inherits it.
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    try:
        child = subprocess.Popen(command, env=environ, close_fds=False)  # As for `<(...)`. Our own are not inherited.
    except OSError as error:
        raise NotStartedError(command[0], error) from None
    witness, to_the_group = _Witness(), set[int]()
    while child.returncode is None:
        if (number := await signals.get()) == SIGCHLD:
            pid, status = os.waitpid(child.pid, os.WNOHANG | os.WUNTRACED)
            if pid and os.WIFSTOPPED(status):
                _stop_with(child.pid, os.WSTOPSIG(status))
            elif pid:
                child.returncode = os.waitstatus_to_exitcode(status)
        elif number in _PASSED_ON:
            asked, witness = witness, _Witness()
            to_the_group.add(asked.end())  # Two signals that come together may be queued in either order.
            if number not in to_the_group:
                os.kill(child.pid, number)
            to_the_group.discard(number)
    witness.end()
    return child.returncode


def exit_as(status: int) -> NoReturn:
    """A shell tells a death by a signal from an exit, and ends a script at Ctrl-C only for the first."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _suffer(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _stop_with(pid: int, number: int) -> None:
    """The shell takes the terminal back only when we stop too. With no terminal, nobody would continue us."""
    with suppress(OSError):
        os.close(os.open(os.ctermid(), os.O_RDONLY))
        _suffer(number)
        os.kill(pid, SIGCONT)


def _suffer(number: int) -> None:
    """Take a signal's default action."""
    handler = None if number in (signal.SIGKILL, SIGSTOP) else signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    if handler is not None:
        signal.signal(number, handler)
