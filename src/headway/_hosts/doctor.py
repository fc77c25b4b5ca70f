"""What can be found out about each host's hook, without running the agent."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from headway._core.settings import PolicyError
from headway._folders import state_folder
from headway._hosts import NAMES, journal
from headway._hosts.live import policy_file
from headway._hosts.setup import installer_of
from headway._hosts.setup.interface import Installed, Installer, SetupError
from headway._policy import Policy

_FAULT_MATTERS_SECONDS = 24 * 3600


@dataclass
class HostReport:
    host: str
    installed: list[Installed] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fired_at: float | None = None
    fault_at: float | None = None
    fault: str = ""

    @property
    def fault_is_recent(self) -> bool:
        return self.fault_at is not None and time.time() - self.fault_at < _FAULT_MATTERS_SECONDS

    @property
    def healthy(self) -> bool:
        return not (self.problems or self.fault_is_recent)


@dataclass
class PolicyReport:
    path: str | None
    summary: str
    usable: bool = True


def host_reports(folder: Path) -> list[HostReport]:
    """For the hosts that are on this machine, or set up for the project that holds `folder`."""
    reports = []
    for host in NAMES:
        installer = installer_of(host)
        report = _report(host, installer, folder)
        if report.installed or report.problems or shutil.which(installer.program) or installer.folder().is_dir():
            reports.append(report)
    return reports


def policy_report(folder: Path) -> PolicyReport:
    path = policy_file(str(folder))
    try:
        settings = (Policy.load(path) if path else Policy())._settings
    except PolicyError as error:
        return PolicyReport(path, str(error), usable=False)
    return PolicyReport(path, f"preset {settings.preset}, mode {settings.mode}")


def state_problem() -> str | None:
    """A hook cannot even leave word of this one."""
    nearest = next(each for each in (Path(state_folder()), *Path(state_folder()).parents) if os.path.lexists(each))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return None if writable else f"{nearest} is not a folder that you can write to, so no call is guarded"


def _report(host: str, installer: Installer, folder: Path) -> HostReport:
    report = HostReport(host)
    # In the home folder, a project's settings are the user's own.
    projects = [each for each in (folder, *folder.parents) if not Path.home().resolve().is_relative_to(each)]
    for project in (None, *projects):
        try:
            found = installer.inspect(project)
        except SetupError as error:
            report.problems.append(str(error))
            continue
        if found and all(found.path != other.path for other in report.installed):
            report.installed.append(found)
            report.problems += [*found.problems, *_python_problems(found.python, may_run=project is None)]
    report.fired_at = _time_of(journal.fired_file(host))
    report.fault_at = _time_of(journal.fault_file(host))
    if report.fault_at is not None:
        report.fault = Path(journal.fault_file(host)).read_text("utf-8", "replace").strip()
    return report


def _python_problems(python: str, *, may_run: bool) -> list[str]:
    """A project's settings may be a stranger's, so what they name is not run."""
    if not os.access(python, os.X_OK):
        return [f"its Python, {python}, is gone; install it again"]
    if may_run or python == sys.executable:
        try:
            probe = [python, "-EP", "-c", "import headway._hosts.live"]
            done = subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
        except (OSError, subprocess.TimeoutExpired) as error:
            return [f"its Python, {python}, does not start: {error}"]
        if done.returncode:
            cause = done.stderr.decode("utf-8", "replace").strip().rpartition("\n")[2]
            return [f"its Python, {python}, cannot load Headway ({cause}); install it again"]
    return []


def _time_of(path: str) -> float | None:
    try:
        return os.path.getmtime(path)
    except OSError:
        return None
