"""Permission tiers, quarantine and injection detection for an agent's tools.

Register tools with a `Gateway`, pass each of a model's calls to its `invoke`, and give the model
the outcome's `text`. The submodules `openai_agents`, `langchain` and `pydantic_ai` do that for an
existing agent.
"""

import atexit
import os
import sys

from . import _native
from ._gateway import CallFailed, Gateway
from ._native import (
    Finding,
    Grant,
    GuardrailsError,
    Outcome,
    PolicyError,
    Question,
    Report,
    Screened,
    StateError,
    __version__,
    scan,
)
from ._terminal import ask_on_terminal

__all__ = [
    "CallFailed",
    "Finding",
    "Gateway",
    "Grant",
    "GuardrailsError",
    "Outcome",
    "PolicyError",
    "Question",
    "Report",
    "Screened",
    "StateError",
    "__version__",
    "ask_on_terminal",
    "scan",
]

atexit.register(_native.close_all)
if sys.platform != "win32":
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
