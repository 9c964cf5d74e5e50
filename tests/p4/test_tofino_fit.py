"""The Tofino compiler exits 0 on a program that does not fit. Only its assembler refuses one."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from askrack.bmv2 import P4
from bfrt_schema import assert_set_up_fits

CHIPS = {1: ("tofino", "tna", 12), 2: ("tofino2", "t2na", 20)}
ARRAYS = {"tofino": r"array\d\.cells", "tofino_groups": r"(?:even|odd)\d\.sums"}


@pytest.mark.parametrize("generation", CHIPS)
@pytest.mark.parametrize("program", ARRAYS)
def test_the_program_compiles_assembles_and_fits(program, generation):
    if not shutil.which("bf-p4c"):
        pytest.skip("bf-p4c, p4c's driver with the Tofino back end, is not on PATH")
    target, architecture, most_stages = CHIPS[generation]
    command = ["bf-p4c", "--target", target, "--arch", architecture, "-g", "-o", "out"]
    compiled = subprocess.run([*command, P4 / f"{program}.p4"], capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
    pipe = Path("out/pipe")
    assert (pipe / f"{target}.bin").stat().st_size > 0

    # A faulty build of the compiler can drop the parser's conditions without a word.
    assembly = (pipe / f"{program}.bfa").read_text()
    assert re.search(r"next: long_frame", assembly)
    assert len(set(re.findall(rf"stateful \S+\.(lane\d\.{ARRAYS[program]}):", assembly))) == 32
    assert_set_up_fits(Path("out/bfrt.json"), generation)

    report = json.loads((pipe / "logs" / "resources.json").read_text())
    stages = report["resources"]["mau"]["mau_stages"]
    srams = [len(stage["rams"]["srams"]) for stage in stages]
    tcams = sum(len(stage["tcams"]["tcams"]) for stage in stages)
    print(f"{len(stages)} stages; {sum(srams)} SRAMs, {max(srams)} in one stage; {tcams} TCAMs")
    assert len(stages) <= most_stages
