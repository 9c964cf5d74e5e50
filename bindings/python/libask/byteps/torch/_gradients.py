"""Gradients on their way to being averaged. Each travels as soon as its owner sends it."""

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from .._worker import current, has_peers
from ._handles import claim
from .compression import Compressor
from .ops import push_pull_async, push_pull_async_inplace

# A parameter keeps its first tag, so a rank that has made a new optimizer for it still meets one
# that joins later. Two models may use the same names, so each has a number.
_tags: Any = WeakTensorKeyDictionary()
_model_numbers = itertools.count()


def _norm(gradient: Tensor) -> float:
    return float(torch.linalg.vector_norm(gradient.detach()))


class Sent:
    """One parameter's gradient. The call has a tag, as ranks may reach theirs in any order."""

    def __init__(self, parameter: Tensor, compression: type[Compressor], in_place: bool) -> None:
        if parameter.grad is None:  # Another rank may have used it.
            parameter.grad = torch.zeros_like(parameter)
        elif parameter.grad.is_sparse:
            parameter.grad = parameter.grad.to_dense()
        self.tag: str = _tags[parameter]
        self._gradient, self._compression, self._worker = parameter.grad, compression, current()
        compressed, self._context = compression.compress(self._gradient.detach())
        start = push_pull_async_inplace if in_place else push_pull_async
        self._call = claim(start(compressed, name=self.tag))
        self._version = self._gradient._version
        self._norm = math.nan if in_place else _norm(self._gradient)

    def is_intact(self, gradient: Tensor | None) -> bool:
        """GradScaler and `.data` change a tensor and leave its version."""
        if gradient is not self._gradient or gradient._version != self._version:
            return False
        return not math.isfinite(self._norm) or math.isclose(
            _norm(gradient), self._norm, rel_tol=0.01
        )

    def is_given_up(self) -> bool:
        """Whether the call failed in a job that the script has since suspended."""
        return self._worker.is_suspended and self._call.future.exception() is not None

    def receive(self) -> Tensor:
        """Waits, and returns the gradient, which is now the average."""
        average = self._compression.decompress(self._call.finish(), self._context)
        self._gradient.detach().copy_(average)
        return self._gradient


class Gradients:
    """Those of one optimizer or model, whose method `on_gradient` decides when to send each.

    The hooks go with that owner, so that another can take its place.
    """

    def __init__(self, compression: type[Compressor], on_gradient: Callable[[Tensor], None]):
        self.sent: dict[Tensor, Sent] = {}
        self.passes: Counter[Tensor] = Counter()
        self._compression, self._on_gradient = compression, weakref.WeakMethod(on_gradient)
        self._hooked: set[Tensor] = set()
        self._worker = current()

    @cached_property
    def _prefix(self) -> str:
        return f"Gradient{next(_model_numbers) or ''}."

    def watch(self, named_parameters: Iterable[tuple[str, Tensor]]) -> list[Tensor]:
        """Returns those that train, which may have been added or thawed since the last time."""
        trained = []
        for name, parameter in named_parameters:
            if parameter not in _tags:
                _tags[parameter] = self._prefix + name
            if parameter.requires_grad and parameter not in self._hooked:
                self._hook(parameter)
            if parameter.requires_grad or parameter in self.passes:
                trained.append(parameter)
        return trained

    def _hook(self, parameter: Tensor) -> None:
        reference = weakref.ref(self)

        def count_pass(parameter: Tensor) -> None:
            gradients = reference()
            if has_peers() and gradients and (on_gradient := gradients._on_gradient()):
                gradients._forget_earlier_job()
                gradients.passes[parameter] += 1
                on_gradient(parameter)

        hook = parameter.register_post_accumulate_grad_hook(count_pass)  # type: ignore[no-untyped-call]
        weakref.finalize(self, hook.remove)
        self._hooked.add(parameter)

    def _forget_earlier_job(self) -> None:
        """A failure may have cut a step short before resume()."""
        if self._worker is not current():
            self._worker, self.sent, self.passes = current(), {}, Counter()

    def send(self, parameter: Tensor, *, in_place: bool = False) -> None:
        """`in_place` spares a copy, where the script cannot see the gradient before it is back."""
        self.sent[parameter] = Sent(parameter, self._compression, in_place)

    def are_all_sent(self) -> bool:
        return len(self.sent) >= len(self._hooked)

    def end_step(self, named_parameters: Iterable[tuple[str, Tensor]]) -> dict[Tensor, Sent]:
        """Sends those that are missing, and hands over all."""
        self._forget_earlier_job()
        for parameter in self.watch(named_parameters):
            if parameter not in self.sent:
                self.send(parameter)
        sent, self.sent, self.passes = self.sent, {}, Counter()
        for parameter, each in sent.items():
            if not each.is_intact(parameter.grad):
                raise RuntimeError(
                    f"{each.tag} was changed while it was being averaged: "
                    "call synchronize() after backward(), and change it then"
                )
        return sent

    def average(self, named_parameters: Iterable[tuple[str, Tensor]]) -> None:
        for each in self.end_step(named_parameters).values():
            each.receive()
