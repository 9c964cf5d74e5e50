"""The switch that the user names for a group. Under `auto`, a job goes on if it is down."""

import os
import secrets
import warnings

from ._group import Group
from ._native import Error, Status
from ._settings import GroupSettings

_SECONDS_TO_ANSWER = 3.0


def named_switch(settings: GroupSettings) -> str | None:
    return None if settings.get("root") else settings.get("switch") or os.environ.get("ASK_SWITCH")


def is_auto(settings: GroupSettings) -> bool:
    return (settings.get("backend") or os.environ.get("ASK_BACKEND") or "auto") == "auto"


def should_use_switch(settings: GroupSettings) -> bool:
    """One rank asks for all, who must have another place to meet. It warns if the answer is no."""
    if not is_auto(settings):
        return True
    alone = settings.copy()
    alone.update({"run": secrets.token_hex(16), "unique": True, "join_timeout": _SECONDS_TO_ANSWER})
    try:
        with Group(**alone) as group:
            group.barrier()
    except Error as error:
        if error.status not in (Status.SWITCH, Status.TIMEOUT, Status.SYSTEM):
            raise
        warnings.warn(f"libask goes on without {named_switch(settings)}: {error}", stacklevel=1)
        return False
    return True
