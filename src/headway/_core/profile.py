"""Everything that a policy says about one call: which table applies, and the rules under its thresholds."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headway._core import acts
from headway._core.call import CallReader, Tool, command_in, describe, parsed
from headway._core.canonical import canonical, printable, text_bytes
from headway._core.command import parts_of
from headway._core.outline import digest_of
from headway._core.policy import (
    PRESETS,
    SKIPS_REMARKS,
    Match,
    Settings,
    Thresholds,
    ToolSettings,
    is_on,
    main_rule,
    shifted,
)
from headway._core.weigh import Rule, Rulebook, Scale


class Profile(Struct, frozen=True):
    tool: Tool
    match: int | None
    """Which `[[match]]` it comes from."""
    table: ToolSettings
    noise: tuple[re.Pattern[str], ...]
    rules: Rulebook
    quotes_first_answer: bool
    """Its second call can be refused, so even a first answer needs an excerpt."""
    may_act: bool
    """Its calls are read for acts. A user who has set how often it may repeat has said that they are none."""


class Prepared(Struct, gc=False):
    """A call as the host gave it, made ready to judge."""

    profile: Profile
    call: CallReader
    args: object
    act: acts.Act | None


class Profiles(dict[tuple[str, int | None], Profile]):
    """By tool name and `[[match]]`, made on demand."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def prepare(self, tool: str, args: Any, hints: Mapping[str, object] | None = None) -> Prepared:
        if type(args) is not dict:
            args = parsed(args)
        profile = self[tool, self._match_for(str(tool), args) if self.settings.match else None]
        call = CallReader(profile.tool, args, hints)
        act = acts.read(call, args, hints, once=profile.table.once) if profile.may_act else None
        return Prepared(profile, call, args, act)

    def table_for(self, tool: str, args: Any) -> ToolSettings:
        """The table of the policy that applies to a call."""
        return self.prepare(tool, args).profile.table

    def _match_for(self, tool: str, args: object) -> int | None:
        given = args if isinstance(args, dict) else {}
        return next((at for at, match in enumerate(self.settings.match) if _fits(match, tool, given)), None)

    def __missing__(self, key: tuple[str, int | None]) -> Profile:
        if len(self) >= 1024:  # A model can invent names without end.
            self.clear()
        name, match = printable(str(key[0])[:200]), key[1]
        # A stored call can outlive the policy that it was checked under.
        known = match is not None and match < len(self.settings.match)
        profile = self[name, match] = _profile(self.settings, name, match if known else None)
        return profile


def _fits(match: Match, tool: str, args: dict[str, object]) -> bool:
    if match.tool is not None and not fnmatchcase(tool, match.tool):
        return False
    if match.command is not None:
        command = command_in(args)
        parts = () if command is None else (command.strip(), command, *parts_of(command))
        if not any(fnmatchcase(part, match.command) and match.digest in (None, digest_of(part)) for part in parts):
            return False
    elif match.digest and match.digest != digest_of(canonical(args)):
        return False
    return all(name in args and fnmatchcase(_text(args[name]), _text(glob)) for name, glob in match.args.items())


def _text(value: object) -> str:
    return value if isinstance(value, str) else text_bytes(value).decode("utf-8", "replace")


def _profile(settings: Settings, name: str, match: int | None) -> Profile:
    globbed = (own for glob, own in settings.tools.items() if fnmatchcase(name, glob))
    own = settings.match[match] if match is not None else settings.tools.get(name) or next(globbed, ToolSettings())
    tool = describe(name, own.kind, own.ignore_args, skips_remarks=settings.preset in SKIPS_REMARKS)
    # Thresholds for one command are meant for it, whether or not it turns out to be a poll.
    rules = () if own.unlimited else _rules(settings, own, polls=tool.polls or match is not None)
    return Profile(
        tool=tool,
        match=match,
        table=own,
        noise=tuple(map(re.compile, own.noise)),
        rules=Rulebook(rules),
        may_act=own.once or (is_on(settings, acts.DUPLICATE_ACT) and not (own.unlimited or own.refuse_at)),
        quotes_first_answer=any(rule.refuse_at == 2 for rule in rules),
    )


def _rules(settings: Settings, own: ToolSettings, *, polls: bool) -> tuple[Rule, ...]:
    """The preset's rules under the policy's thresholds, then each rule's own, then the tool's."""
    overall = shifted(main_rule(settings.preset), settings)
    plain = settings.rules.get("generic_repeat", Thresholds())
    rules = []
    for rule in PRESETS[settings.preset]:
        rule = _under(rule, settings, overall, (Scale.MAIN,))
        if named := settings.rules.get(rule.name):
            if not named.enabled:
                continue
            rule = _set(rule, named)
        elif rule.name != "generic_repeat":  # Weaker evidence must not refuse what the strongest is set to allow.
            rule = _under(rule, plain, shifted(overall, plain), ())
        rule = _under(rule, own, shifted(overall, own), (Scale.MAIN, Scale.POLL) if polls else (Scale.MAIN,))
        rules.append(replace(rule, stop_at=None) if settings.mode == "refuse-only" else rule)
    return tuple(rules)


def _set(rule: Rule, given: Thresholds) -> Rule:
    """A threshold that the user set is a plain limit, and is not tested by probes."""
    return replace(shifted(rule, given), guess=rule.guess and not (given.refuse_at or given.stop_at))


def _under(rule: Rule, given: Thresholds, main: Rule, taking: tuple[Scale, ...]) -> Rule:
    """Some rules take the given thresholds. The others may be more patient than those, but never less."""
    if (given.advise_at, given.refuse_at, given.stop_at) == (None, None, None):
        return rule
    if rule.scale in taking:
        return _set(rule, given)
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
