"""Refuses a PyTorch whose C++ cannot call a process group that is written in Python."""

import torch

# Without what follows the minor number, so that a 2.7.0a0 counts as 2.7.
TORCH_VERSION = tuple(map(int, torch.__version__.split(".")[:2]))

if TORCH_VERSION < (2, 7):
    raise ImportError(f"libask.torch needs PyTorch 2.7 or later, and this is {torch.__version__}")
