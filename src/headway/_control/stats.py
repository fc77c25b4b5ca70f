"""The figures of `headway stats`, from what a store has counted."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, field

from headway._core.tally import Loop
from headway._stores.counts import QUARTER, Calls, day_of


class Aftermath(Struct):
    """Turns that went on past a stop which was only observed, and what they spent after it."""

    turns: int = 0
    calls: int = 0
    tokens: int = 0
    turns_with_tokens: int = 0
    """Only some hosts show the provider's figures."""


class Observed(Struct):
    """What enforcing would have done."""

    loops: int = 0
    refused: int = 0
    stopped: int = 0
    duplicate_acts: int = 0
    got_out: Aftermath = field(default_factory=Aftermath)
    did_not: Aftermath = field(default_factory=Aftermath)


class Figures(Struct):
    calls: int | None = None
    """Not counted by rule or tool."""
    loops: int = 0
    refused: int = 0
    stopped: int = 0
    recovered: int = 0
    recovered_by_asking_again: int = 0
    duplicate_acts_prevented: int = 0
    overruled: int = 0
    only_advised: int = 0
    observed: Observed = field(default_factory=Observed)

    def add(self, loop: Loop) -> None:
        if not loop.objected:
            self.only_advised += not loop.observed
            return
        self.loops += 1
        self.overruled += loop.overruled
        if loop.observed:
            _add_observed(self.observed, loop)
            return
        recovered = loop.went_on and not loop.stopped
        self.refused += loop.refusals
        self.stopped += loop.stopped
        self.recovered += recovered
        self.recovered_by_asking_again += recovered and loop.asked_again
        self.duplicate_acts_prevented += len(loop.duplicates)


class Stats(Figures):
    loops_not_counted: int = 0
    """An older release logged them. It kept neither the calls nor what came after a loop."""
    by_rule: dict[str, Figures] = field(default_factory=lambda: defaultdict(Figures))
    by_tool: dict[str, Figures] = field(default_factory=lambda: defaultdict(Figures))
    by_project: dict[str, Figures] = field(default_factory=lambda: defaultdict(lambda: Figures(calls=0)))
    by_day: dict[str, Figures] = field(default_factory=lambda: defaultdict(lambda: Figures(calls=0)))


def stats_of(calls: Calls, loops: Iterable[Loop]) -> Stats:
    """Days are local and in order. The other groups have the most loops first, and then go by name."""
    stats = Stats(calls=0)
    for (day, project), number in calls.items():
        for figures in (stats, stats.by_project[project], stats.by_day[day]):
            figures.calls = (figures.calls or 0) + number
    for loop in loops:
        groups = stats.by_rule[loop.rule], stats.by_tool[loop.tool], stats.by_project[loop.project or ""]
        for figures in (stats, *groups, stats.by_day[day_of(int(loop.began // QUARTER))]):
            figures.add(loop)
    stats.by_rule, stats.by_tool, stats.by_project = map(_ranked, (stats.by_rule, stats.by_tool, stats.by_project))
    stats.by_day = dict(sorted(stats.by_day.items()))
    return stats


def _add_observed(observed: Observed, loop: Loop) -> None:
    observed.loops += 1
    observed.refused += loop.refusals
    observed.duplicate_acts += len(loop.duplicates)
    if loop.stopped:
        observed.stopped += 1
        after = observed.got_out if loop.went_on else observed.did_not
        after.turns += 1
        after.calls += loop.calls_after
        after.tokens += loop.tokens_after or 0
        after.turns_with_tokens += loop.tokens_after is not None


def _ranked(groups: dict[str, Figures]) -> dict[str, Figures]:
    return dict(sorted(groups.items(), key=lambda group: (-group[1].loops, group[0])))
