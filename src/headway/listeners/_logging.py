"""The listener that every guard has: one line to the `headway` logger, with no arguments or results."""

from headway._core.verdict import Intervention


def log_intervention(event: Intervention) -> None:
    import logging  # Slow to import, and most hook processes log nothing.

    logging.getLogger("headway").log(
        logging.INFO if event.kind == "advice" else logging.WARNING,
        "%s%s by %s in %r: %r",
        "observed " if event.observed else "",
        event.kind,
        event.rule,
        event.conversation if event.agent is None else f"{event.conversation}/{event.agent}",
        event.reason,
    )
