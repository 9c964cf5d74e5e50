"""Gives every rank the root's parameters, optimizer state or object."""

import importlib
import io
import pickle
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import torch

from ._handles import finish, start
from ._optimizer import keeping_groups
from .ops import rank

Parameters = Mapping[str, torch.Tensor] | Iterable[torch.Tensor | tuple[str, torch.Tensor]]

# BytePS uses cloudpickle, so a script may send a lambda. pickle reads what either writes.
_pickler = importlib.import_module("cloudpickle") if find_spec("cloudpickle") else pickle


def broadcast_parameters(params: Parameters, root_rank: int, prefix: str = "Parameter.") -> None:
    """Overwrites the tensors of a state_dict(), named_parameters() or parameters()."""
    items = params.items() if isinstance(params, Mapping) else params
    pairs = [item if isinstance(item, tuple) else (None, item) for item in items]
    for name, tensor in pairs:
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"{name or 'an item'} is a {type(tensor).__name__}, and no tensor")
    handles = [
        start("broadcast", tensor, f"{prefix}{name or ''}", root=root_rank)
        for name, tensor in pairs
    ]
    for handle in handles:
        finish(handle)


def _broadcast_bytes(data: bytes, root_rank: int, name: str) -> bytearray:
    length = torch.tensor(len(data), device="cpu")
    finish(start("broadcast", length, f"Size.{name}", root=root_rank))
    buffer = bytearray(data or int(length))
    finish(start("broadcast", torch.frombuffer(buffer, dtype=torch.uint8), name, root=root_rank))
    return buffer


def broadcast_object(obj: Any, root_rank: int = 0, name: str | None = None) -> Any:
    """Returns the root's object, which travels as a pickle."""
    is_root = rank() == root_rank
    data = _broadcast_bytes(
        _pickler.dumps(obj) if is_root else b"", root_rank, f"Object.{name or ''}"
    )
    return obj if is_root else pickle.loads(data)


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer, root_rank: int, prefix: str = "Parameter."
) -> None:
    """Copies the root's state and options, even where only the root has a state, or none has."""
    saved = io.BytesIO()
    if rank() == root_rank:
        torch.save(optimizer.state_dict(), saved)
    data = _broadcast_bytes(saved.getvalue(), root_rank, f"Optimizer.{prefix}")
    if rank() != root_rank:
        with keeping_groups(optimizer):
            optimizer.load_state_dict(torch.load(io.BytesIO(data), "cpu", weights_only=False))
