"""Parameters whose update is put off until they are next used."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

_updates: dict[Tensor, Callable[[], None]] = {}


class _Outdated(nn.Parameter):
    """A parameter has this class until its update, so that PyTorch tells us of any use of it."""

    @classmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == Tensor.grad.__get__:  # type: ignore[union-attr]  # zero_grad() must not wait.
            return nn.Parameter.__torch_function__(func, types, args, kwargs or {})  # type: ignore[no-untyped-call]
        catch_up(tree_leaves((args, kwargs)))
        return func(*args, **(kwargs or {}))


def is_outdated(parameter: object) -> bool:
    return type(parameter) is _Outdated


def defer(parameter: Tensor, update: Callable[[], None]) -> None:
    _updates[parameter] = update
    parameter.__class__ = _Outdated


def catch_up(parameters: Iterable[Any]) -> None:
    for parameter in parameters:
        if is_outdated(parameter):
            parameter.__class__ = nn.Parameter
            if update := _updates.pop(parameter, None):  # A deep copy has only the class.
                # The use may be in a forward pass, whose modes are not for an optimizer.
                with (
                    torch.inference_mode(False),
                    torch.autocast(parameter.device.type, enabled=False),
                ):
                    update()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _before_forward(module: nn.Module, inputs: object) -> None:
    catch_up(module.parameters(recurse=False))


def prepare_to_defer(model: nn.Module) -> set[Tensor]:
    """Returns the parameters that can wait. TorchScript would use its own unnoticed."""
    ordinary: set[Tensor] = set()
    scripted: set[Tensor] = set()
    for module in model.modules():
        own = [p for p in module.parameters(recurse=False) if type(p) in (nn.Parameter, _Outdated)]
        if isinstance(module, torch.jit.ScriptModule):
            scripted.update(own)
        elif own:
            ordinary.update(own)
            module.register_forward_pre_hook(_before_forward)  # For kernels that are not PyTorch's.
    return ordinary - scripted
