"""In-network aggregation of columns and arrays. `import libask.torch` adds PyTorch's backend."""

from ._aggregate import aggregate, reduce
from ._group import Algorithm, CallSettings, Collective, Group, GroupInfo, Reduction, SparseArray
from ._native import Error, Status, version
from ._settings import ContextSettings, GroupSettings, SwitchSettings, TaskSettings
from ._switch import Switch
from ._task import Op, Stats, Task
from ._totals import KeyType, Totals
from ._windows import Pace, Window

__version__ = version()
__all__ = [
    "Algorithm",
    "CallSettings",
    "Collective",
    "ContextSettings",
    "Error",
    "Group",
    "GroupInfo",
    "GroupSettings",
    "KeyType",
    "Op",
    "Pace",
    "Reduction",
    "SparseArray",
    "Stats",
    "Status",
    "Switch",
    "SwitchSettings",
    "Task",
    "TaskSettings",
    "Totals",
    "Window",
    "aggregate",
    "reduce",
]
