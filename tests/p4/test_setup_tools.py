"""ask-setup against p4lang's tools."""

import sys

import pytest
from askrack.bmv2 import P4, describe
from askrack.namespaces import tool


def set_up_bmv2(rack, description):
    (rack.folder / "other.ini").write_text(description)
    command = [str(P4 / "setup" / "ask-setup"), "bmv2", str(rack.folder / "other.ini")]
    rack.box.run(sys.executable, "-B", *command, "--cli", tool("simple_switch_CLI"))


def test_notices_what_bmv2_refuses(rack):
    too_many = " ".join(f"02:00:00:01:{n >> 8:02x}:{n & 255:02x}" for n in range(4096))
    with pytest.raises(OSError, match=r"ask-setup: the switch refused `table_add .*TABLE_FULL"):
        set_up_bmv2(rack, f"{describe(rack)}[port 9]\nhosts = {too_many}\n")
    rack.middle.kill()
    with pytest.raises(OSError, match=r"ask-setup: .* Could not connect"):
        set_up_bmv2(rack, describe(rack))
