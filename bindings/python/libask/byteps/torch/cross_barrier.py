"""An optimizer whose step() does not wait: each parameter is updated when it is next used."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer

from ._broadcast import broadcast_optimizer_state, broadcast_parameters
from ._deferred import catch_up, defer, is_outdated, prepare_to_defer
from ._gradients import Sent
from ._optimizer import Averaging, NamedParameters
from .compression import Compression, Compressor
from .ops import init, local_rank, local_size, poll, rank, shutdown, size, synchronize
from .ops import push_pull_async_inplace as byteps_push_pull

__all__ = [
    "Compression",
    "CrossBarrier",
    "broadcast_optimizer_state",
    "broadcast_parameters",
    "byteps_push_pull",
    "init",
    "local_rank",
    "local_size",
    "poll",
    "rank",
    "shutdown",
    "size",
    "synchronize",
]


class _Crossing(Averaging):
    _deferrable: set[Tensor]
    _steps_left: int

    def _on_gradient(self, parameter: Tensor) -> None:
        if is_outdated(parameter):
            raise RuntimeError(
                "a parameter was used before its update, by code that PyTorch does not see: "
                "use DistributedOptimizer for this model"
            )
        super()._on_gradient(parameter)

    def _catch_up(self) -> None:
        catch_up(parameter for _, parameter in self._named_parameters())

    def _can_step_in_parts(self) -> bool:
        return (
            super(Averaging, self).step.__module__.startswith("torch.optim.")
            and not isinstance(self, LBFGS)
            and not (self._optimizer_step_pre_hooks or self._optimizer_step_post_hooks)
            and not hasattr(self, "found_inf")  # GradScaler's, which it takes back after step().
        )

    def _update(self, parameter: Tensor, sent: Sent, options: dict[str, Any]) -> None:
        """The user's optimizer takes its own step, on a group of one."""
        if sent.is_given_up():
            return
        parameter.grad = sent.receive()
        groups, self.param_groups = self.param_groups, [options | {"params": [parameter]}]
        try:
            super(Averaging, self).step()
        finally:
            self.param_groups, parameter.grad = groups, None

    def _defer_step(self) -> None:
        sent = self._gradients.end_step(self._named_parameters())
        updates = {}
        for group in self.param_groups:
            # A scheduler may change them before the update.
            options = {k: v.clone() if torch.is_tensor(v) else v for k, v in group.items()}
            for parameter in filter(sent.__contains__, group["params"]):
                updates[parameter] = partial(self._update, parameter, sent[parameter], options)
        for parameter, update in updates.items():
            parameter.grad = None
            if parameter in self._deferrable:
                defer(parameter, update)
            else:
                update()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Uses up the gradients, as in BytePS."""
        self._catch_up()
        self._steps_left -= 1
        may_cross = self._steps_left > 0 and self._should_synchronize and closure is None
        if may_cross and size() > 1 and self._can_step_in_parts():
            return self._defer_step()
        loss = super().step(closure)
        self.zero_grad()
        return loss

    step.hooked = True  # type: ignore[attr-defined]  # As in Averaging.

    @property
    def state(self) -> Any:
        self._catch_up()  # Within _update(), this sees only the group of one.
        return vars(self)["state"]

    @state.setter
    def state(self, state: Any) -> None:
        self._catch_up()
        vars(self)["state"] = state

    def state_dict(self) -> dict[str, Any]:
        self._catch_up()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._catch_up()
        super().load_state_dict(state_dict)


def CrossBarrier(
    model: nn.Module,
    optimizer: Optimizer,
    named_parameters: NamedParameters | None = None,
    compression: type[Compressor] = Compression.none,
    backward_passes_per_step: int = 1,
    num_steps: int = 10**6,
) -> Any:
    """As DistributedOptimizer, but only step number `num_steps` and later ones wait.

    Each parameter is updated when PyTorch next uses it, with the options that step() saw. As in
    BytePS, a view taken before step() does not wait for the update, so read the parameter itself.
    Gradients travel in the order of the backward pass, with no priorities.

    step() also waits with L-BFGS, an optimizer from outside torch.optim, a closure, step hooks or
    skip_synchronize(), and for parameters in TorchScript or outside `model`.
    """
    crossing = _Crossing.around(optimizer, named_parameters, compression, backward_passes_per_step)
    crossing._deferrable, crossing._steps_left = prepare_to_defer(model), num_steps
    return crossing
