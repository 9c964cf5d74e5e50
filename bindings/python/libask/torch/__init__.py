"""Importing this registers the torch.distributed backend "ask". docs/pytorch.md is the manual."""

from torch import distributed

from ._backend import ProcessGroupAsk, create
from ._collectives import Options
from ._hooks import HookState, TopKState, allreduce_hook, top_k_hook

distributed.Backend.register_backend("ask", create, extended_api=True, devices=["cpu", "cuda"])

__all__ = ["HookState", "Options", "ProcessGroupAsk", "TopKState", "allreduce_hook", "top_k_hook"]
