"""The listener that every guard has: one line to the `headway` logger, with no arguments or results."""

from headway._core.verdict import Intervention

_off_stderr = False


def keep_off_stderr() -> None:
    """For a hook's process. With no handler, `logging` prints to stderr, which a host may show or never read."""
    global _off_stderr
    _off_stderr = True


def log_intervention(event: Intervention) -> None:
    import logging  # Slow to import, and most hook processes log nothing.

    logger = logging.getLogger("headway")
    if _off_stderr and not logger.hasHandlers():
        return
    logger.log(
        logging.INFO if event.kind == "advice" else logging.WARNING,
        "%s%s by %s in %r: %r",
        "observed " if event.observed else "",
        event.kind,
        event.rule,
        event.conversation if event.agent is None else f"{event.conversation}/{event.agent}",
        event.reason,
    )
