from .distributed import *  # noqa: F403
