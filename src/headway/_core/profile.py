"""Everything that a policy says about one tool, worked out once."""

import re
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from headway._core import effects
from headway._core.canonical import printable, text_bytes
from headway._core.effects import Nature
from headway._core.presets import PRESETS, Rule, Scale
from headway._core.settings import Settings, Thresholds, ToolSettings, shifted


class ToolProfile(Struct, frozen=True):
    name: str
    seed: int
    """Makes the digests of this tool's calls differ from any other's."""
    nature: Nature
    declared: bool
    ignored_args: frozenset[str]
    skips_remarks: bool
    noise: tuple[re.Pattern[str], ...]
    rules: tuple[Rule, ...]
    quotes_first_answer: bool
    """Its second call can be refused, so even a first outcome needs an excerpt."""


class Profiles(dict[str, ToolProfile]):
    """Profiles by tool name, made on demand."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def __missing__(self, tool: str) -> ToolProfile:
        if len(self) >= 1024:  # A model can invent names without end.
            self.clear()
        profile = _profile(self.settings, printable(str(tool)[:200]))
        self[profile.name] = profile
        return profile


def _profile(settings: Settings, name: str) -> ToolProfile:
    globbed = (own for glob, own in settings.tools.items() if fnmatchcase(name, glob))
    own = settings.tools.get(name) or next(globbed, ToolSettings())
    preset = PRESETS[settings.preset]
    nature = effects.DECLARED[own.kind] if own.kind else effects.of_name(name)
    rules = () if own.unlimited else _rules(settings, own, polls=nature.waiting >= effects.WAITING)
    return ToolProfile(
        name=name,
        seed=xxh3_64_intdigest(text_bytes(name)),
        nature=nature,
        declared=own.kind is not None,
        ignored_args=frozenset(own.ignore_args),
        skips_remarks=preset.skips_remarks,
        noise=tuple(map(re.compile, own.noise)),
        rules=rules,
        quotes_first_answer=any(rule.refuse_at == 2 for rule in rules),
    )


def _rules(settings: Settings, own: ToolSettings, *, polls: bool) -> tuple[Rule, ...]:
    """The preset's rules under the policy's thresholds, then each rule's own, then the tool's."""
    preset = PRESETS[settings.preset]
    overall = shifted(preset.main, settings)
    for_tool = shifted(overall, own)
    rules = []
    for rule in preset.rules:
        rule = _under(rule, settings, overall, (Scale.MAIN,))
        if named := settings.rules.get(rule.name):
            if not named.enabled:
                continue
            rule = shifted(rule, named)
        rule = _under(rule, own, for_tool, (Scale.MAIN, Scale.POLL) if polls else (Scale.MAIN,))
        rules.append(replace(rule, stop_at=None) if settings.mode == "refuse-only" else rule)
    return tuple(rules)


def _under(rule: Rule, given: Thresholds, main: Rule, taking: tuple[Scale, ...]) -> Rule:
    """Some rules take the given thresholds. The others may be more patient than those, but never less."""
    if (given.advise_at, given.refuse_at, given.stop_at) == (None, None, None):
        return rule
    if rule.scale in taking:
        return shifted(rule, given)
    refuse_at, stop_at = main.refuse_at or 0, main.stop_at or 0
    if rule.scale is Scale.REFUSALS:
        stop_at -= refuse_at - 1
    if rule.refuse_at is not None and rule.refuse_at < refuse_at:
        rule = shifted(rule, Thresholds(refuse_at=refuse_at))
    return replace(
        rule,
        advise_at=rule.advise_at and max(rule.advise_at, given.advise_at or 0),
        stop_at=rule.stop_at and max(rule.stop_at, stop_at),
    )
