"""Read a call that follows an act: whether it gives a ground to make that act again.

The dearer the act, the stronger the ground must be. One that lapses needs only some change, and a payment must
itself have been changed, or have failed.
"""

import re
from typing import Final

from headway._core import act_words as known
from headway._core import lexicon
from headway._core.act_commands import name_in
from headway._core.act_names import name_of, pays
from headway._core.acts import key_words, unwrapped, values_in
from headway._core.call import CallReader, Waits, own_name
from headway._core.command import Effect, effect_of, parts_of
from headway._core.receipts import digests
from headway._core.state import Deed

_READ_CHARS: Final = 1000
_UNDOING: Final = known.UNDOES | known.REVERSES


class LaterCall:
    def __init__(self, call: CallReader, args: object, *, is_act: bool) -> None:
        tool, given, command = unwrapped(call, args)
        if command:
            parts = parts_of(command)
            name = tuple(word for part in parts for word in name_in(part))
            values = re.findall(r"[\w-]++", command[:_READ_CHARS].lower())[::-1]  # It names its object last.
            verbs = {*name, *["delete"] * ("DELETE" in command)}
            last = name_in(parts[-1]) if parts else ()
            self.switches = call.effect > Effect.LOOK and not known.SWITCHES.isdisjoint(last[:3])
            looks, remarks = call.effect <= Effect.LOOK or all(map(_only_looks, parts)), False
        else:
            name = name_of(own_name(tool))
            values = [piece for value in values_in(given) for piece in value.split("/")[-2:]]
            flags = [key for key in given if given[key] is True]
            verbs = {*name, *name_of(" ".join(str(each) for each in [*values, *flags] if " " not in str(each)))}
            self.switches = not known.SWITCHES.isdisjoint(name[:1]) and not known.SCOPES.isdisjoint(name)
            looks, remarks = call.effect <= Effect.LOOK, not known.NOTE_KEYS.isdisjoint({*name, *key_words(given)})
        self.call, self.is_act, self.pays = call, is_act, pays(name)
        self.changes = call.edits or not (looks or remarks or is_act)
        self.keeps = call.edits or not known.KEEPS.isdisjoint(name)
        self.is_command = bool(command)
        self.undoing = frozenset() if looks else digests(verbs & _UNDOING)
        self.topics = digests(word.removesuffix("s") for word in name if word not in _UNDOING and word != "all")
        self.values = digests(values)
        self.has_id = any(map(known.GIVEN_ID.regex.match, values))

    def lifts(self, deed: Deed) -> bool:
        """Whether the act may be made afresh if this call works."""
        act, call = deed.act, self.call
        if self.switches and not act.pays and (act.is_command or not self.is_command):  # A `cd` moves only the shell.
            return True
        if self.undoing - act.topics and self._is_about(deed):  # One refund does not undo another.
            return True
        if act.lapses:
            return self.changes or call.waits >= Waits.YES
        # A verb that is not known may be an undoing. For a payment it must come from a payment tool.
        return self.changes and not self.keeps and self._names(deed) and (self.pays or not act.pays)

    def mentions(self, deed: Deed) -> bool:
        """Whether a failure that its answer tells of is this act's."""
        return not self.is_act and (self._names(deed) if deed.act.pays else self._is_about(deed))

    def _names(self, deed: Deed) -> bool:
        return not self.values.isdisjoint(deed.ids)

    def _is_about(self, deed: Deed) -> bool:
        if self._names(deed):
            return True
        act = deed.act
        shares_topic = not self.topics or not self.topics.isdisjoint(act.topics) or (self.pays and act.pays)
        shares_value = not self.values.isdisjoint(act.values)
        if self.is_act or act.pays or (self.has_id and deed.ids):  # It may well be about another of the kind.
            return shares_topic and (shares_value or not self.values)
        return shares_topic or shares_value


def _only_looks(part: str) -> bool:
    name = name_in(part)
    if not known.HTTP_CLIENTS.isdisjoint(name[:1]):
        return not known.CHANGES_BY_HTTP.regex.search(part)
    asks_a_service = not (known.SERVICES.isdisjoint(name[:1]) or lexicon.LOOKING.isdisjoint(name))
    return asks_a_service or part.startswith("cd ") or effect_of(part, [part]) <= Effect.LOOK
