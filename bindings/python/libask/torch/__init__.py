"""Importing this registers the torch.distributed backend "ask". See docs/guides/pytorch.md."""

from . import _version  # noqa: F401  First, since the others need what it checks.
from ._backend import ProcessGroupAsk
from ._collectives import Options
from ._hooks import HookState, TopKState, allreduce_hook, top_k_hook
from ._registration import register

register()

__all__ = ["HookState", "Options", "ProcessGroupAsk", "TopKState", "allreduce_hook", "top_k_hook"]
