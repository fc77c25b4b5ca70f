"""Adapters for agent frameworks. Each is a module of its own, as each needs its framework installed."""

from headway.frameworks._stop import TurnStopped

__all__ = ["TurnStopped"]
