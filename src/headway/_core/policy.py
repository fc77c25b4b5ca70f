"""A policy's keys and values, and their validation."""

import re
from collections.abc import Mapping
from string import Formatter
from typing import Annotated, Any, Final, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from headway._core import judge, peers
from headway._core.acts import DUPLICATE_ACT
from headway._core.weigh import Rule

PLACEHOLDERS: Final = ("tool", "count", "rule", "reason", "args", "answer")
FINAL_PLACEHOLDERS: Final = ("count", "rule", "reason")
PRESETS: Final = {"default": judge.RULES, "redcode": peers.REDCODE, "openclaw": peers.OPENCLAW}
FIXED_RULES: Final = {"default": (DUPLICATE_ACT, "text_repeat", "reply_repeat")}
"""By preset, the rules that have no thresholds."""
SKIPS_REMARKS: Final = ("default",)

_Count = Annotated[int, Meta(ge=2)]  # At 1, a call would be a repeat of nothing.
_Table = TypeVar("_Table", bound=Struct)


class PolicyError(ValueError):
    """A policy that cannot be used. The message names the key at fault."""


class Thresholds(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    advise_at: _Count | None = None
    refuse_at: _Count | None = None
    stop_at: _Count | None = None


class RuleSettings(Thresholds, frozen=True, kw_only=True):
    enabled: bool = True


class ToolSettings(Thresholds, frozen=True, kw_only=True):
    unlimited: bool = False
    once: bool = False
    max_calls: Annotated[int, Meta(ge=1)] | None = None
    kind: Literal["read", "change", "send", "poll", "wait"] | None = None
    ignore_args: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()


class Match(ToolSettings, frozen=True, kw_only=True):
    tool: str | None = None
    command: str | None = None
    args: dict[str, str | int | float | bool] = field(default_factory=dict)
    digest: Annotated[str, Meta(pattern="^[0-9a-f]{2}$")] | None = None


class Budget(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    calls: Annotated[int, Meta(ge=1)] | None = None
    tokens: Annotated[int, Meta(ge=1)] | None = None


class Rescue(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    retries: Annotated[int, Meta(ge=0, le=2)] = 2
    summary: bool = True
    advisor: Annotated[str, Meta(min_length=1)] | None = None
    model: Annotated[str, Meta(min_length=1)] | None = None


class Wording(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    advice: str | None = None
    refusal: str | None = None
    stop: str | None = None
    final: str | None = None


class Settings(Thresholds, frozen=True, kw_only=True):
    version: Literal[1] = 1
    preset: str = "default"
    mode: Literal["enforce", "refuse-only", "observe", "off"] = "enforce"
    excerpts: bool = True
    rules: dict[str, RuleSettings] = field(default_factory=dict)
    tools: dict[str, ToolSettings] = field(default_factory=dict)
    match: tuple[Match, ...] = ()
    budget: Budget = Budget()
    rescue: Rescue = Rescue()
    messages: Wording = Wording()


def is_on(settings: Settings, fixed_rule: str) -> bool:
    named = settings.rules.get(fixed_rule)
    return fixed_rule in FIXED_RULES.get(settings.preset, ()) and (named is None or named.enabled)


def main_rule(preset: str) -> Rule:
    return next(rule for rule in PRESETS[preset] if rule.name == "generic_repeat")


def shifted(rule: Rule, given: Thresholds) -> Rule:
    """The rule with the given thresholds. A stop that is not given keeps its distance from the refusal."""
    refuse_at, stop_at = given.refuse_at or rule.refuse_at, given.stop_at or rule.stop_at
    if given.refuse_at and not given.stop_at and rule.refuse_at and rule.stop_at:
        stop_at = given.refuse_at + rule.stop_at - rule.refuse_at
    return replace(rule, advise_at=given.advise_at or rule.advise_at, refuse_at=refuse_at, stop_at=stop_at)


def validated(raw: Mapping[str, Any]) -> Settings:
    if not raw:
        return Settings()
    # msgspec's paths leave out the keys of a dict, so each named table is tried alone first.
    for section, kind in (("rules", RuleSettings), ("tools", ToolSettings)):
        if isinstance(tables := raw.get(section), Mapping):
            for name, table in tables.items():
                _convert(table, kind, f"{section}.{name}.")
    settings = _convert(raw, Settings, "")
    if settings.preset not in PRESETS:
        raise PolicyError(f"preset: there is no preset {settings.preset!r}; choose from {', '.join(PRESETS)}")
    overall = _in_order(main_rule(settings.preset), settings, "")
    rules = {rule.name: rule for rule in PRESETS[settings.preset]}
    fixed_rules = FIXED_RULES.get(settings.preset, ())
    for name, named in settings.rules.items():
        if name in rules:
            _in_order(rules[name], named, f"rules.{name}.")
        elif name not in fixed_rules:
            known = ", ".join([*rules, *fixed_rules])
            raise PolicyError(f"rules.{name}: preset {settings.preset} has no such rule, only {known}")
        elif named.advise_at or named.refuse_at or named.stop_at:
            raise PolicyError(f"rules.{name}: this rule has no thresholds, only `enabled`")
    for number, match in enumerate(settings.match):
        if match.tool is None and match.command is None and not match.args:
            raise PolicyError(f"match[{number}]: say what it is for, with `tool`, `command` or `args`")
        _check_tool(overall, match, f"match[{number}].")
    for name, tool in settings.tools.items():
        _check_tool(overall, tool, f"tools.{name}.")
    for name, template in msgspec.structs.asdict(settings.messages).items():
        if template is not None:
            _check_template(template, f"messages.{name}")
    return settings


def _convert(raw: object, kind: type[_Table], prefix: str) -> _Table:
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = (prefix + path.strip("`.")).rstrip(".")
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
            key, problem = f"{key}.{unknown[1]}".lstrip("."), "unknown key"
        raise PolicyError(f"{key}: {problem}") from None


def _in_order(rule: Rule, given: Thresholds, prefix: str) -> Rule:
    rule = shifted(rule, given)
    if rule.refuse_at and rule.stop_at and rule.stop_at <= rule.refuse_at:
        raise PolicyError(f"{prefix}stop_at: must be above refuse_at, which is {rule.refuse_at}")
    if rule.refuse_at and given.advise_at and given.advise_at >= rule.refuse_at:
        raise PolicyError(f"{prefix}advise_at: must be below refuse_at, which is {rule.refuse_at}")
    return rule


def _check_tool(overall: Rule, tool: ToolSettings, prefix: str) -> None:
    _in_order(overall, tool, prefix)
    if tool.unlimited and (tool.advise_at or tool.refuse_at or tool.stop_at):
        raise PolicyError(f"{prefix}unlimited: a tool without limit can have no thresholds")
    if tool.unlimited and tool.once:
        raise PolicyError(f"{prefix}once: a tool cannot be both `once` and `unlimited`")
    for pattern in tool.noise:
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise PolicyError(f"{prefix}noise: {pattern!r} is not a regular expression: {error}") from None


def _check_template(template: str, key: str) -> None:
    placeholders = FINAL_PLACEHOLDERS if key == "messages.final" else PLACEHOLDERS
    try:
        fields = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    except ValueError as error:
        raise PolicyError(f"{key}: {error}") from None
    if not template.strip():
        raise PolicyError(f"{key}: must not be empty")
    for name, spec, conversion in fields:
        if name not in placeholders or spec or conversion:
            known = ", ".join(f"{{{known}}}" for known in placeholders)
            raise PolicyError(f"{key}: cannot fill in {{{name}}} as written; use {known}")
