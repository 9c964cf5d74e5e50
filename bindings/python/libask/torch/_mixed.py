"""A process group in which other backends have some kinds of device, as in "cpu:ask,cuda:nccl".

Its bound_device_id stays None, so a barrier without device_ids runs on the CPU's backend.
"""

from collections.abc import Callable, Iterable
from typing import Any

from ._backend import ProcessGroupAsk

_COLLECTIVES = """
    barrier allreduce allreduce_coalesced reduce broadcast allgather allgather_coalesced
    all_gather_single all_gather_single_coalesced _allgather_base allgather_into_tensor_coalesced
    gather gather_single scatter reduce_scatter reduce_scatter_single _reduce_scatter_base
    reduce_scatter_single_coalesced reduce_scatter_tensor_coalesced send recv recv_anysource
    alltoall all_to_all_single alltoall_base
"""


def _device_in(arguments: Iterable[Any]) -> str | None:
    """That of the first tensor, or the one in a barrier's options."""
    for each in arguments:
        if isinstance(each, list | tuple):
            if found := _device_in(each):
                return found
        elif (device := getattr(each, "device", None)) is not None:
            return str(device.type)
    return None


class MixedGroup(ProcessGroupAsk):
    others: Any  # A plain ProcessGroup, with the other backends.
    their_devices: set[str]

    def shutdown(self) -> None:
        super().shutdown()
        self.others.shutdown()

    def abort(self) -> None:
        super().abort()
        self.others.abort()


def _routed(name: str) -> Callable[..., Any]:
    def collective(self: MixedGroup, *arguments: Any, **keywords: Any) -> Any:
        if _device_in([*arguments, *keywords.values()]) in self.their_devices:
            return getattr(self.others, name)(*arguments, **keywords)
        return getattr(ProcessGroupAsk, name)(self, *arguments, **keywords)

    return collective


for _name in _COLLECTIVES.split():
    setattr(MixedGroup, _name, _routed(_name))
