from libask.byteps.torch.compression import *  # noqa: F403
