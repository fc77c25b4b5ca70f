"""What a host runs for each hook event. It hands the payload to the resident process, and prints the reply.

Its start-up is most of what a tool call costs. So it runs as a script, without `site`, and imports only what is built
into Python: even `os` would add a seventh. Where there is no resident, it loads Headway and answers by itself.

Hosts read exit status 2, and some read others, as "block this call". So whatever goes wrong, the status is 0.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys

DEADLINE_SECONDS = 8
MOST_BYTES = 64_000_000
GREETING = b"+"
_GREETING_SECONDS = 2


class Overdue(BaseException):
    """Not an Exception, which the guard would catch and carry on from."""


def main(host: str) -> None:
    _signal.signal(_signal.SIGALRM, _overdue)
    _signal.alarm(DEADLINE_SECONDS)
    given = b""
    try:
        given = sys.stdin.buffer.read(MOST_BYTES + 1)
        if len(given) > MOST_BYTES:
            raise ValueError("a payload may be 64 MB at most")
        reply = _reply((host, sys.orig_argv, posix.environ, _working_folder(), given))
        _signal.alarm(0)
    except (Exception, Overdue) as error:
        _signal.alarm(0)
        _find_packages()
        from headway._hosts import hook

        reply = hook.unanswered(host, given, error)
    try:
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()
    finally:
        posix._exit(0)


def resident_folder(environ: dict[bytes, bytes]) -> bytes | None:
    """In the state folder. `_folders` has the same rule, but is slow to import."""
    state, home = environ.get(b"XDG_STATE_HOME", b""), environ.get(b"HOME", b"")
    base = state if state.startswith(b"/") else home and home + b"/.local/state"
    return base + b"/headway/resident" if base.startswith(b"/") else None


def resident_name() -> str:
    """Each copy and version of Headway has its own, as has each machine or container that shares the home folder."""
    version, root = posix.stat(__file__.rpartition("/")[0] + "/../_version.py"), posix.stat("/")
    facts = (sys.executable, version.st_ino, version.st_mtime_ns, posix.uname().nodename, root.st_dev, root.st_ino)
    return f"{int.from_bytes(ascii(facts).encode()) % (2**61 - 1):x}"


def connected(folder: bytes, name: str) -> _socket.socket:
    """A socket's path may have only about 100 bytes, so it is reached from inside its folder."""
    back, connection = _working_folder(), _socket.socket(_socket.AF_UNIX)
    connection.settimeout(_GREETING_SECONDS)
    try:
        posix.chdir(folder)
        status = posix.stat(b".")
        if status.st_uid != posix.geteuid() or status.st_mode & 0o077:
            raise PermissionError("other users could reach the socket")
        connection.connect(name + ".socket")
    except OSError:
        connection.close()
        raise
    finally:
        posix.chdir(back)
    return connection


def received(connection: _socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(262_144), b""))


def _reply(request: tuple[str, list[str], dict[bytes, bytes], str, bytes]) -> bytes:
    folder = resident_folder(posix.environ) if posix.environ.get(b"HEADWAY_IDLE_SECONDS") != b"0" else None
    connection, hung = None, False
    try:
        connection = _greeted(folder) if folder else None
    except PermissionError:
        folder = None
    except OSError as error:
        hung = isinstance(error, TimeoutError)
    if connection:
        # From here on the request is never tried twice, which could count its call twice.
        connection.settimeout(None)
        connection.sendall(marshal.dumps(request))
        connection.shutdown(_socket.SHUT_WR)
        if not (answer := received(connection)):
            raise ConnectionError("the resident process ended before it answered")
        return bytes(marshal.loads(answer))
    _find_packages()
    from headway._hosts import hook

    alone = hook.Hook()
    reply = alone.reply(*request)
    alone.close()
    if folder:
        from headway._hosts import launch

        launch.start(folder, resident_name(), replacing=hung)
    return reply


def _greeted(folder: bytes) -> _socket.socket | None:
    """A connection to a worker that is ready. The client shows it the lock file, open for writing."""
    name = resident_name()
    connection, lock = connected(folder, name), posix.open(folder + f"/{name}.lock".encode(), posix.O_WRONLY)
    connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, lock.to_bytes(4, sys.byteorder))])
    posix.close(lock)
    return connection if connection.recv(1) == GREETING else None


def _working_folder() -> str:
    try:
        return posix.getcwd()
    except OSError:  # The agent has deleted it.
        return "/"


def _find_packages() -> None:
    if sys.flags.no_site and "site" not in sys.modules:
        import site

        site.main()


def _overdue(*_: object) -> None:
    raise Overdue(f"no answer after {DEADLINE_SECONDS} seconds")


if __name__ == "__main__":
    main(sys.argv[1])
