"""An optimizer that averages each gradient while the backward pass goes on."""

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.optim import LBFGS, Optimizer

from ._handles import finish
from .compression import Compression, Compressor
from .ops import push_pull, push_pull_async, size

NamedParameters = Iterable[tuple[str, torch.Tensor]]

# Two models may use the same names, and their gradients must not meet.
_optimizer_numbers = itertools.count()


class _Sent(NamedTuple):
    handle: int
    context: Any
    gradient: torch.Tensor
    version: int
    norm: float

    def is_intact(self, gradient: torch.Tensor | None) -> bool:
        """GradScaler and `.data` change a tensor and leave its version."""
        if gradient is not self.gradient or gradient._version != self.version:
            return False
        return not math.isfinite(self.norm) or math.isclose(
            _norm(gradient), self.norm, rel_tol=0.01
        )


def _norm(gradient: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(gradient.detach()))


def _names_of(named_parameters: NamedParameters) -> dict[torch.Tensor, str]:
    pairs = list(named_parameters)
    if not all(isinstance(pair, tuple) and torch.is_tensor(pair[-1]) for pair in pairs):
        raise ValueError("named_parameters takes (name, tensor) pairs, as a model gives them")
    if repeated := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
        raise ValueError(f"named_parameters repeats these names: {', '.join(repeated)}")
    return {parameter: name for name, parameter in pairs}


@contextmanager
def keeping_groups(optimizer: Optimizer) -> Iterator[None]:
    """Loading a state replaces the groups, but an earlier scheduler still sets the old ones."""
    groups = optimizer.param_groups
    yield
    for group, loaded in zip(groups, optimizer.param_groups, strict=True):
        if group is not loaded:
            group.clear()
            group.update(loaded)
    optimizer.param_groups = groups


class _Averaging(Optimizer):
    """Goes before the class of the user's optimizer."""

    def _begin(
        self, names: dict[torch.Tensor, str], compression: type[Compressor], passes: int
    ) -> None:
        self.set_backward_passes_per_step(passes)
        self._names, self._compression = names, compression
        self._prefix = f"Gradient{next(_optimizer_numbers) or ''}."
        self._passes: Counter[torch.Tensor] = Counter()
        self._sent: dict[torch.Tensor, _Sent] = {}
        self._hooked: set[torch.Tensor] = set()
        self._should_synchronize = True
        if size() > 1:
            self._watch_parameters()

    def _watch_parameters(self) -> list[torch.Tensor]:
        """Returns those that train, which may have been added or thawed since the last step."""
        everyone = (p for group in self.param_groups for p in group["params"])
        trained = []
        for place, parameter in enumerate(everyone):
            self._names.setdefault(parameter, f"unnamed.{place}")
            if parameter.requires_grad and parameter not in self._hooked:
                self._hook(parameter)
            if parameter.requires_grad or parameter in self._passes:
                trained.append(parameter)
        return trained

    def _hook(self, parameter: torch.Tensor) -> None:
        """The hook goes with this optimizer, so that another can take its place."""
        owner = weakref.ref(self)

        def on_gradient(parameter: torch.Tensor) -> None:
            if (optimizer := owner()) is not None:
                optimizer._count_pass(parameter)

        hook = parameter.register_post_accumulate_grad_hook(on_gradient)  # type: ignore[no-untyped-call]
        weakref.finalize(self, hook.remove)
        self._hooked.add(parameter)

    def _count_pass(self, parameter: torch.Tensor) -> None:
        if parameter in self._sent:
            raise AssertionError(
                f"{self._names[parameter]} got more gradients before step() than "
                f"backward_passes_per_step, which is {self.backward_passes_per_step}"
            )
        self._passes[parameter] += 1
        if self._passes[parameter] >= self.backward_passes_per_step:
            self._send(parameter)

    def _send(self, parameter: torch.Tensor) -> None:
        if parameter.grad is None:  # Another rank may have used it.
            parameter.grad = torch.zeros_like(parameter)
        elif parameter.grad.is_sparse:
            parameter.grad = parameter.grad.to_dense()
        gradient = parameter.grad
        compressed, context = self._compression.compress(gradient.detach())
        handle = push_pull_async(compressed, name=self._prefix + self._names[parameter])
        self._sent[parameter] = _Sent(handle, context, gradient, gradient._version, _norm(gradient))

    def set_backward_passes_per_step(self, passes: int) -> None:
        if passes < 1:
            raise ValueError(f"backward_passes_per_step is {passes}, and must be 1 or more")
        self.backward_passes_per_step = passes

    def synchronize(self) -> None:
        """Waits until every gradient is the average, so that it can be clipped or unscaled."""
        if size() == 1:
            return
        for parameter in self._watch_parameters():
            if parameter not in self._sent:
                self._send(parameter)
        sent, self._sent = self._sent, {}
        self._passes.clear()
        changed = [self._names[p] for p, each in sent.items() if not each.is_intact(p.grad)]
        for each in sent.values():
            average = self._compression.decompress(finish(each.handle), each.context)
            each.gradient.detach().copy_(average)
        if changed:
            raise RuntimeError(
                f"the gradient of {changed[0]} was changed while it was being averaged: "
                "call optimizer.synchronize() after backward(), and change it then"
            )

    @contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """For a step() that follows synchronize()."""
        self._should_synchronize = False
        try:
            yield
        finally:
            self._should_synchronize = True

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if not self._should_synchronize:
            return super().step(closure)
        if closure is None:
            self.synchronize()
            return super().step()

        def averaged_closure() -> Any:
            loss = closure()
            self.synchronize()
            if isinstance(self, LBFGS):  # Its course depends on the loss.
                return push_pull(torch.as_tensor(loss).detach(), name=f"Loss.{self._prefix}")
            return loss

        return super().step(averaged_closure)

    step.hooked = True  # type: ignore[attr-defined]  # Or PyTorch runs the step hooks here again.

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        with keeping_groups(self):
            super().load_state_dict(state_dict)


def DistributedOptimizer(
    optimizer: Optimizer,
    named_parameters: NamedParameters | None = None,
    compression: type[Compressor] = Compression.none,
    backward_passes_per_step: int = 1,
) -> Any:
    """An optimizer of the same class, groups and state, whose step() uses all ranks' average.

    Gradients add up locally for `backward_passes_per_step` passes before they are sent.
    """
    kind: Any = type(type(optimizer).__name__, (_Averaging, type(optimizer)), {})
    wrapped = kind.__new__(kind)
    vars(wrapped).update(vars(optimizer))
    vars(wrapped).pop("step", None)  # A scheduler's, which would skip the averaging.
    wrapped._begin(_names_of(named_parameters or ()), compression, backward_passes_per_step)
    return wrapped
