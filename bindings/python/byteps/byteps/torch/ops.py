from libask.byteps.torch.ops import *  # noqa: F403
