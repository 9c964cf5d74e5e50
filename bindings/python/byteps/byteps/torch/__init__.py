from libask.byteps.torch import *  # noqa: F403

from . import compression as compression
from . import ops as ops
