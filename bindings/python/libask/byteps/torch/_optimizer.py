"""An optimizer that averages each gradient while the backward pass goes on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim import LBFGS, Optimizer

from ._gradients import Gradients
from .compression import Compression, Compressor
from .ops import push_pull, size

NamedParameters = Iterable[tuple[str, torch.Tensor]]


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


class Averaging(Optimizer):
    """Goes before the class of the user's optimizer."""

    _names: dict[torch.Tensor, str]
    _gradients: Gradients
    _should_synchronize = True

    @classmethod
    def around(
        cls,
        optimizer: Optimizer,
        named_parameters: NamedParameters | None,
        compression: type[Compressor],
        passes: int,
    ) -> Any:
        kind: Any = type(type(optimizer).__name__, (cls, type(optimizer)), {})
        self = kind.__new__(kind)
        vars(self).update(vars(optimizer))
        vars(self).pop("step", None)  # A scheduler's, which would skip the averaging.
        self.set_backward_passes_per_step(passes)
        self._names = _names_of(named_parameters or ())
        self._gradients = Gradients(compression, self._on_gradient)
        self._gradients.watch(self._named_parameters())
        return self

    def _named_parameters(self) -> Iterator[tuple[str, torch.Tensor]]:
        everyone = (p for group in self.param_groups for p in group["params"])
        return ((self._names.get(p, f"unnamed.{place}"), p) for place, p in enumerate(everyone))

    def _on_gradient(self, parameter: torch.Tensor) -> None:
        if parameter in self._gradients.sent:
            raise AssertionError(
                f"{self._gradients.sent[parameter].tag} got more gradients before step() than "
                f"backward_passes_per_step, which is {self.backward_passes_per_step}"
            )
        if self._gradients.passes[parameter] >= self.backward_passes_per_step:
            self._gradients.send(parameter)

    def set_backward_passes_per_step(self, passes: int) -> None:
        if passes < 1:
            raise ValueError(f"backward_passes_per_step is {passes}, and must be 1 or more")
        self.backward_passes_per_step = passes

    def synchronize(self) -> None:
        """Waits until every gradient is the average, so that it can be clipped or unscaled."""
        if size() > 1:
            self._gradients.average(self._named_parameters())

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
                return push_pull(torch.as_tensor(loss).detach(), name="Loss.LBFGS")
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
    return Averaging.around(optimizer, named_parameters, compression, backward_passes_per_step)
