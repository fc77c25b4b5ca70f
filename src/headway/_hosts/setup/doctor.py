"""What can be found out about the policy and each host's hook, without running the agent."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from headway._control.policies import applying
from headway._folders import default_database, state_folder
from headway._hosts import NAMES, journal
from headway._hosts.setup.interface import Installed, Installer, SetupError, installer_of

_FAULT_MATTERS_SECONDS = 24 * 3600


@dataclass
class _Report:
    host: str
    installer: Installer
    installed: list[Installed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fired_at: float | None = None
    fault_at: float | None = None

    @property
    def fault_is_recent(self) -> bool:
        return self.fault_at is not None and time.time() - self.fault_at < _FAULT_MATTERS_SECONDS

    def lines(self) -> Iterator[str]:
        yield f"{self.host}: {self._summary()}"
        for found in self.installed:
            trust = {None: "", True: " (trusted)", False: " (not trusted)"}[found.trusted]
            yield f"  installed: {found.path}{trust}"
        if self.installer.oldest:
            yield f"  needs: version {self.installer.oldest} or later"
        if self.installed or self.fired_at:
            yield f"  last fired: {_when(self.fired_at) if self.fired_at else 'never'}"
        if self.fault_at is not None:
            fault = Path(journal.fault_file(self.host)).read_text("utf-8", "replace").strip()
            yield f"  last fault: {_when(self.fault_at)}: {fault}"
        yield from (f"  problem: {problem}" for problem in dict.fromkeys(self.problems))
        yield from (f"  warning: {warning}" for warning in dict.fromkeys(self.warnings))

    def _summary(self) -> str:
        if self.problems:
            return "needs attention"
        if self.fault_is_recent:
            return "a recent fault let calls run unguarded"
        if not self.installed:
            return f"not installed; run `headway install {self.host}`"
        return "ok" if self.fired_at else "installed, and waiting for its first turn"


def checkup(folder: Path) -> tuple[list[str], bool]:
    """The lines to print, and whether all is well."""
    reports = [_report(host, folder) for host in NAMES]
    reports = [each for each in reports if each.installed or each.problems or each.installer.is_present()]
    policy, usable = _policy_lines(folder, [each for each in reports if each.installed])
    state = _state_problem()
    lines = [*policy, f"state: {default_database()}", *([f"  problem: {state}"] if state else [])]
    for report in reports:
        lines += ["", *report.lines()]
    if not reports:
        lines += ["", f"None of these was found: {', '.join(NAMES)}."]
    return lines, usable and not state and not any(each.problems or each.fault_is_recent for each in reports)


def _policy_lines(folder: Path, guarded: list[_Report]) -> tuple[list[str], bool]:
    found = applying(str(folder))
    if found.problem:
        return ["policy: unusable, so no call is guarded here", f"  problem: {found.problem}"], False
    keys = found.keys
    names = [*keys.get("tools", ()), *(match["tool"] for match in keys.get("match", ()) if "tool" in match)]
    notices = [line for line in (found.notice or "").splitlines() if not (found.override and found.override in line)]
    warnings = [*notices, *(_unmatched(name, guarded) for name in dict.fromkeys(names) if guarded)]
    warnings += _idle_keys(keys) if guarded else []
    summary = f"preset {keys.get('preset', 'default')}, mode {found.policy.mode}"
    return [
        f"policy: {' over '.join(reversed(found.paths)) or 'the defaults'} ({summary})",
        *([f"  overruled: {found.override}"] if found.override else []),
        *(f"  warning: {warning}" for warning in warnings if warning),
    ], True


def _idle_keys(keys: dict[str, Any]) -> list[str]:
    """Warnings for those that only the proxy and the adapters can act on."""
    causes = {
        "[budget] tokens": keys.get("budget", {}).get("tokens") and "is not told the provider's usage",
        "[rescue]": any(keys.get("rescue", {}).values()) and "cannot ask the model again",
    }
    return [
        f"{key} does nothing in an agent program, where Headway {cause}; it works through `headway proxy`"
        for key, cause in causes.items()
        if cause
    ]


def _unmatched(name: str, guarded: list[_Report]) -> str | None:
    """A warning, if this name or glob of the policy's fits no tool of the guarded hosts."""
    tools = {tool for each in guarded for tool in each.installer.tools}
    if name in tools or any(fnmatchcase(tool, name) for tool in tools):
        return None
    spellings = {tool.lower(): tool for tool in sorted(tools)}
    start, *glob = re.split(r"[*?[]", name)
    # Where a plugin may add a tool of any name, only one that is plainly another host's, or miscased, is a mistake.
    mistaken = name.lower() in spellings or any(name in installer_of(host).tools for host in NAMES)
    for prefix in (prefix for each in guarded for prefix in each.installer.added_tools):
        if (start.startswith(prefix) or (glob and prefix.startswith(start))) and (prefix or not mistaken):
            return None
    likely = [f"; did you mean {spellings[each]}?" for each in get_close_matches(name.lower(), spellings, 1)]
    return f'"{name}" matches no known tool of {" or ".join(each.host for each in guarded)}' + "".join(likely)


def _state_problem() -> str | None:
    """A hook cannot record this fault, as it would do so in that folder."""
    nearest = next(each for each in (Path(state_folder()), *Path(state_folder()).parents) if os.path.lexists(each))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return None if writable else f"{nearest} is not a folder that you can write to, so no call is guarded"


def _report(host: str, folder: Path) -> _Report:
    own = installer_of(host)
    report = _Report(
        host, own, fired_at=_time_of(journal.fired_file(host)), fault_at=_time_of(journal.fault_file(host))
    )
    # In the home folder, a project's settings are the user's own.
    projects = [each for each in (folder, *folder.parents) if not Path.home().resolve().is_relative_to(each)]
    installers = [own, installer_of(host, shared=True)] if "shared" in own.scopes else [own]
    for installer, project in [(own, None), *((each, project) for project in projects for each in installers)]:
        try:
            found = installer.inspect(project)
        except SetupError as error:
            report.problems.append(str(error))
            continue
        if found and all(found.path != other.path for other in report.installed):
            report.installed.append(found)
            report.problems += [*found.problems, *_python_problems(found.python, may_run=project is None)]
            report.warnings += found.warnings
    if report.installed:
        _check_version(report)
        try:
            report.problems += own.obstacles(projects)
        except SetupError as error:
            report.problems.append(str(error))
    return report


def _python_problems(python: str, *, may_run: bool) -> list[str]:
    """A project's settings may be a stranger's, so what they name is not run."""
    if python == "headway":
        return [] if shutil.which(python) else ["it runs `headway`, which is not on your PATH; put it there"]
    if not os.access(python, os.X_OK):
        return [f"its Python, {python}, is gone; install it again"]
    if may_run or python == sys.executable:
        try:
            done = _run(python, "-EP", "-c", "import headway._guard")
        except (OSError, subprocess.TimeoutExpired) as error:
            return [f"its Python, {python}, does not start: {error}"]
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2]
            return [f"its Python, {python}, cannot load Headway ({cause}); install it again"]
    return []


def _check_version(report: _Report) -> None:
    installer = report.installer
    try:
        version = re.search(r"(\d+)(\.\d+)+", _run(installer.program, "--version").stdout)
    except (OSError, subprocess.TimeoutExpired):  # It may be part of an editor, and not on the PATH.
        return
    if version and installer.oldest and _numbers(version[0]) < _numbers(installer.oldest):
        report.problems.append(f"version {version[0]} is too old to be guarded; update it")
    elif version and int(version[1]) not in installer.tested_majors:
        tested = " and ".join(f"{major}.x" for major in installer.tested_majors)
        untested = f"version {version[0]} is untested: Headway was tested with {tested}; check that it still fires"
        report.warnings.append(untested)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=30)


def _time_of(path: str) -> float | None:
    try:
        return os.path.getmtime(path)
    except OSError:
        return None


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
