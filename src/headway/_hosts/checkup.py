"""What `doctor` found, in words."""

import time
from collections.abc import Iterator
from pathlib import Path

from headway._folders import default_database
from headway._hosts import NAMES
from headway._hosts.doctor import HostReport, host_reports, policy_report, state_problem


def checkup(folder: Path) -> tuple[list[str], bool]:
    """The lines to print, and whether all is well."""
    policy, state, hosts = policy_report(folder), state_problem(), host_reports(folder)
    if policy.usable:
        lines = [f"policy: {policy.path or 'no headway.toml'} ({policy.summary})"]
    else:
        lines = ["policy: unusable, so no call is guarded here", f"  problem: {policy.summary}"]
    lines += [f"state: {default_database()}", *([f"  problem: {state}"] if state else [])]
    for report in hosts:
        lines += ["", *_host_lines(report)]
    if not hosts:
        lines += ["", f"None of these was found: {', '.join(NAMES)}."]
    return lines, policy.usable and not state and all(report.healthy for report in hosts)


def _host_lines(report: HostReport) -> Iterator[str]:
    yield f"{report.host}: {_summary(report)}"
    for found in report.installed:
        trust = {None: "", True: " (trusted)", False: " (not trusted)"}[found.trusted]
        yield f"  installed: {found.path}{trust}"
    if report.installed or report.fired_at:
        yield f"  last fired: {_when(report.fired_at) if report.fired_at else 'never'}"
    if report.fault_at:
        yield f"  last fault: {_when(report.fault_at)}: {report.fault}"
    yield from (f"  problem: {problem}" for problem in report.problems)


def _summary(report: HostReport) -> str:
    if report.problems:
        return "needs attention"
    if report.fault_is_recent:
        return "a recent fault let calls run unguarded"
    if not report.installed:
        return f"not installed; run `headway install {report.host}`"
    return "ok" if report.fired_at else "installed, and waiting for its first turn"


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
