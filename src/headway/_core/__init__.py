"""Private. The decisions, with no I/O, clock or host. Start reading at `ledger`."""
