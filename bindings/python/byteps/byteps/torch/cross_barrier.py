from libask.byteps.torch.cross_barrier import *  # noqa: F403
