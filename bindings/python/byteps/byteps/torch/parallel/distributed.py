from libask.byteps.torch.parallel import *  # noqa: F403
