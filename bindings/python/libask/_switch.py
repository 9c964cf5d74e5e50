"""A switch that this process hosts for others, as `ask switch` does."""

from __future__ import annotations

import ctypes
import weakref
from typing import TYPE_CHECKING

from . import _native, _structs
from ._handle import Functions, Handle
from ._settings import SwitchSettings, fill, set_field

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# No call on a switch waits, so there is nothing to cancel.
_SWITCH = Functions(
    "switch", _native.switch_open, _native.switch_close, lambda *_: None, _native.switch_error
)


class Switch:
    """Serves tasks and groups on threads of its own, until it is closed."""

    def __init__(self, listen: str, **settings: Unpack[SwitchSettings]) -> None:
        """`listen` is HOST:PORT. Port 0 picks a free one, which `address` then has."""
        options = _structs.SwitchOptions()
        set_field(options, "listen", listen)
        self._handle = handle = Handle(_SWITCH, options, fill(options, settings, SwitchSettings))
        self._closing = weakref.finalize(self, handle.close)
        info = _structs.SwitchInfo()
        with handle.use() as switch:
            handle.check(_native.switch_describe(switch, ctypes.byref(info)))
            self.address: str = info.address.decode()
            self.backend: str = info.backend.decode()

    def retire(self) -> bool:
        """Takes no new work from now on. Returns at once, and says whether all has ended."""
        with self._handle.use() as switch:
            status = _native.switch_retire(switch)
            return status != _native.AGAIN and self._handle.check(status) == 0

    def close(self) -> None:
        """Ends it at once. Tasks and groups that still use it lose their switch: see retire()."""
        self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
