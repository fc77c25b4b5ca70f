"""What the hooks need of a conversation beyond its public methods. Each is a process that remembers nothing."""

from headway._core.ledger import Ledger
from headway._guard import Conversation


def ledger_of(chat: Conversation) -> Ledger:
    return chat._guard._store.read(chat._key) or Ledger()


def rename_step(chat: Conversation, old: str, new: str) -> None:
    def rename(ledger: Ledger) -> None:
        if ledger.step_label == old:
            ledger.step_label = new

    chat._update("naming a step", rename)


def rename_turn(chat: Conversation, new: str | None) -> None:
    """The turn goes on under another id."""

    def rename(ledger: Ledger) -> None:
        ledger.turn_id = new

    chat._update("naming a turn", rename)
