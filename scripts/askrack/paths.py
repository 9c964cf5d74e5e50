"""Where things are, as in scripts/common.sh."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def build_root() -> Path:
    return Path(os.environ.get("BUILD_ROOT") or SOURCE / "build").resolve()
