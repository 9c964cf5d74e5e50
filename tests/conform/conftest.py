import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent
sys.path += map(str, [TESTS, TESTS / "cli"])

from cli.conftest import _in_scratch_folder, start  # noqa: E402, F401
