"""A loop guard for LLM agents. These names are public; see docs/api.md for the few other modules that are."""

from headway._version import __version__
from headway.core.settings import PolicyError
from headway.core.verdict import Intervention, Verdict
from headway.guard import Conversation, Guard
from headway.policy import Policy
from headway.stateless import judge

__all__ = [
    "Conversation",
    "Guard",
    "Intervention",
    "Policy",
    "PolicyError",
    "Verdict",
    "__version__",
    "judge",
]
