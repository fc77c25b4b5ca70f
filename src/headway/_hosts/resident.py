"""The process that keeps the guard loaded for a user's hooks. A client starts it, and it ends when it is idle.

It only accepts connections, and passes each to a worker: a fork of itself that answers one request at a time. A request
that finds no worker free gets a new one, so one that is slow, or stuck in a pattern, holds up no other.
"""

import fcntl
import gc
import marshal
import os
import select
import signal
import socket
import sys
import time
from contextlib import closing, suppress
from typing import Final, NoReturn

from headway._hosts import client, hook, launch

_LOOK_SECONDS: Final = 5
_MOST_IDLE_WORKERS: Final = 3


def stop(environ: dict[str, str] | None = None) -> None:
    """End the user's residents, of every version, once they have answered the requests that they hold."""
    variables = (os.environ if environ is None else environ).items()
    folder = client.resident_folder({os.fsencode(key): os.fsencode(value) for key, value in variables})
    if not folder or not os.access(folder, os.R_OK | os.W_OK):
        return
    names = (file.removesuffix(".lock") for file in os.listdir(os.fsdecode(folder)) if file.endswith(".lock"))
    for name in names:
        path = os.path.join(os.fsdecode(folder), name)
        with suppress(OSError), open(f"{path}.lock") as lock:
            os.remove(f"{path}.lock")
            deadline = time.monotonic() + client.DEADLINE_SECONDS
            while launch.is_held(lock.fileno()) and time.monotonic() < deadline:
                with suppress(OSError):
                    client.connected(folder, name).close()  # Wakes it.
                time.sleep(0.01)
            os.remove(f"{path}.socket")


class _Resident:
    def __init__(self, name: str, lock: int) -> None:
        self._name, self._lock = name, lock
        self._listener = socket.socket(socket.AF_UNIX)
        self._idle: list[socket.socket] = []
        """A channel to each worker. A connection goes down it, and a byte comes back when the worker is free."""
        self._busy: list[socket.socket] = []

    def serve(self, idle_seconds: int) -> None:
        hook.load()
        gc.freeze()  # A collection would copy every page into each worker.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        if self._is_wanted():
            self._remove("socket")
            self._listener.bind(f"{self._name}.socket")
            self._listener.listen(socket.SOMAXCONN)
        last_request = time.monotonic()
        while self._is_wanted() and time.monotonic() - last_request < idle_seconds:
            ready, _, _ = select.select([*self._busy, self._listener], [], [], min(idle_seconds, _LOOK_SECONDS))
            for each in ready:
                if each is self._listener:
                    self._hand_over()
                    last_request = time.monotonic()
                else:
                    self._take_back(each)
        if self._is_wanted():
            self._remove("socket")
            self._remove("lock")
        self._close_sockets()  # A client that was not greeted yet answers by itself.
        with suppress(ChildProcessError):
            os.wait()  # With SIGCHLD ignored, this waits for every worker.

    def _is_wanted(self) -> bool:
        try:
            return os.path.samestat(os.stat(f"{self._name}.lock"), os.fstat(self._lock))
        except OSError:
            return False

    def _remove(self, ending: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(f"{self._name}.{ending}")

    def _hand_over(self) -> None:
        with suppress(OSError):  # The client sees its connection closed, and answers by itself.
            channel = self._idle.pop() if self._idle else self._new_worker()
            self._busy.append(channel)
            with closing(self._listener.accept()[0]) as connection:
                socket.send_fds(channel, [b"."], [connection.fileno()])

    def _take_back(self, channel: socket.socket) -> None:
        self._busy.remove(channel)
        with suppress(OSError):
            if channel.recv(1) and len(self._idle) < _MOST_IDLE_WORKERS:
                self._idle.append(channel)
                return
        channel.close()

    def _new_worker(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            ours.close()
            self._close_sockets()
            lock = os.fstat(self._lock)
            os.close(self._lock)
            _work(theirs, lock)
        theirs.close()
        return ours

    def _close_sockets(self) -> None:
        for each in (self._listener, *self._idle, *self._busy):
            each.close()


def _work(channel: socket.socket, lock: os.stat_result) -> NoReturn:
    """Until the resident closes the channel."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with closing(hook.Hook()) as guarding:
            while descriptors := socket.recv_fds(channel, 1, 1)[1]:
                signal.alarm(client.DEADLINE_SECONDS + 1)  # It ends this worker, whose client has given up by then.
                with socket.socket(fileno=descriptors[0]) as connection, suppress(OSError, EOFError):
                    if _can_write(connection, lock):
                        connection.sendall(client.GREETING)
                        host, command, environ, cwd, given = marshal.loads(client.received(connection))
                        os.chdir(cwd)
                        connection.sendall(marshal.dumps(guarding.reply(host, command, environ, cwd, given)))
                signal.alarm(0)
                os.chdir("/")
                channel.sendall(b".")
    finally:
        os._exit(0)


def _can_write(connection: socket.socket, lock: os.stat_result) -> bool:
    """Whether the client has shown that it can write to the state folder.

    A command in an agent's sandbox runs as the same user, and may reach the socket. No worker
    may act for it outside, with an environment of its own choice.
    """
    for descriptor in socket.recv_fds(connection, 1, 1)[1]:
        shown, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
        os.close(descriptor)
        return os.path.samestat(shown, lock) and flags & os.O_ACCMODE == os.O_WRONLY
    return False


if __name__ == "__main__":
    _Resident(sys.argv[1], int(sys.argv[2])).serve(int(sys.argv[3]))
