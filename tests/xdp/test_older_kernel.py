"""Each kernel's verifier refuses other programs, so this boots the one in ASK_TEST_KERNEL."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

KERNEL = Path(os.environ.get("ASK_TEST_KERNEL", ""))
TOOLS = ["qemu-system-x86_64", "cpio"]
INIT = """#!/bin/sh
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ip link set lo up
ask conform --backend xdp --timeout 120
echo "conform ended with $?"
"""


@pytest.mark.skipif(
    not KERNEL.is_file() or not all(map(shutil.which, TOOLS)),
    reason=f"needs {TOOLS}, and a kernel for x86-64 in ASK_TEST_KERNEL",
)
def test_the_program_loads_and_conforms(tmp_path):
    root = tmp_path / "root"
    for folder in ("bin", "lib", "proc", "sys", "dev"):
        (root / folder).mkdir(parents=True)
    for program in (os.environ["ASK_COMMAND"], *map(shutil.which, ("sh", "mount", "ip"))):
        shutil.copy(program, root / "bin")
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True)):
            shutil.copy(library, root / "lib")
    (root / "lib64").symlink_to("lib")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    pack = "find . | cpio --quiet --create --format=newc >../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True)

    # When init ends, the kernel panics and reboots, which ends QEMU.
    machine = ["-accel", "tcg", "-cpu", "max", "-m", "2G", "-nic", "none", "-initrd", "initrd"]
    boot = [
        "-nographic",
        "-no-reboot",
        "-kernel",
        KERNEL,
        "-append",
        "console=ttyS0 quiet panic=-1",
    ]
    console = subprocess.check_output(
        [TOOLS[0], *machine, *boot], cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=500
    ).decode(errors="replace")
    assert "conform ended with 0" in console, console
    assert len(re.findall(r" ok\s", console)) > 10
