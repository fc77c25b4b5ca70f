"""A loop guard for LLM agents. These names are public; see docs/api.md for the few other modules that are."""

from headway._core.policy import PolicyError
from headway._core.verdict import Intervention, Status, Verdict
from headway._guard import Conversation, Guard
from headway._policy import Policy
from headway._stateless import judge
from headway._version import __version__

__all__ = [
    "Conversation",
    "Guard",
    "Intervention",
    "Policy",
    "PolicyError",
    "Status",
    "Verdict",
    "__version__",
    "judge",
]
