"""What an entry's text means, worked out when first asked and then remembered."""

from headway._core import calls
from headway._core.effects import Nature
from headway._core.ledger import GLANCE, NOTHING, PROGRESS, REFUSED, Entry, Ledger
from headway._core.profile import Profiles
from headway._core.shell import Effect
from headway._core.traits import FAILED, READERS, UNFINISHED, UNPARSED


class Evidence:
    def __init__(self, profiles: Profiles) -> None:
        self.profiles = profiles

    def nature(self, entry: Entry) -> Nature:
        if entry.nature is None:
            entry.nature = calls.nature_of(self.profiles[entry.tool], entry.identity or b"")
        return entry.nature

    def sketch(self, entry: Entry) -> int:
        if entry.sketch is None:
            entry.sketch = calls.sketch_of(entry.identity or b"")
        return entry.sketch

    def has(self, entry: Entry, trait: int) -> bool:
        return entry.outcome is not None and entry.outcome.has(trait)

    def gives_receipts(self, entry: Entry) -> bool:
        return self.nature(entry).effect in (Effect.SEND, Effect.CHANGE)

    def quiet(self, entry: Entry) -> int | None:
        return entry.outcome.quiet_digest(receipt=self.gives_receipts(entry)) if entry.outcome else None

    def same_answer(self, one: Entry, other: Entry) -> bool:
        """Whether two calls got the same outcome, but for noise."""
        if one.outcome is None or other.outcome is None or not one.outcome.may_match(other.outcome):
            return False
        return one.outcome.digest == other.outcome.digest or self.quiet(one) == self.quiet(other)

    def says_unfinished(self, entry: Entry) -> bool:
        """Whether the result shows a poll. What the user declared about the tool wins."""
        if self.profiles[entry.tool].declared or self.nature(entry).effect >= Effect.SEND:
            return False
        return self.has(entry, UNFINISHED)

    def news(self, entry: Entry) -> int:
        """What the entry brought. A repeated call's is set when it is answered."""
        if entry.news is not None:
            return entry.news
        if entry.tally or entry.echo or entry.state == REFUSED:
            return NOTHING
        effect = self.nature(entry).effect
        if effect == Effect.IDLE:
            return NOTHING
        return GLANCE if effect == Effect.LOOK or self.came_to_nothing(entry) else PROGRESS

    def is_new_change(self, entry: Entry) -> bool:
        return self.nature(entry).effect >= Effect.CHANGE and self.news(entry) == PROGRESS

    def came_to_nothing(self, entry: Entry) -> bool:
        """Whether the call failed outright. A test that fails after an edit in the same command is not that."""
        return self.has(entry, UNPARSED if self.nature(entry).effect == Effect.CHANGE_AND_RUN else FAILED)

    def seal(self, ledger: Ledger) -> None:
        """Work out all that could be asked, and drop the text that it came from."""
        for entry in ledger.entries:
            if entry.identity is not None:
                self.seal_call(entry)
            if entry.outcome and entry.outcome.text is not None:
                self.seal_outcome(entry)

    def seal_outcome(self, entry: Entry) -> None:
        if entry.outcome is not None:
            self.quiet(entry)
            entry.outcome.count_lines()
            for trait in READERS:
                entry.outcome.has(trait)
            entry.outcome.text = None

    def seal_call(self, entry: Entry) -> None:
        self.nature(entry)
        self.sketch(entry)
        entry.identity = None
