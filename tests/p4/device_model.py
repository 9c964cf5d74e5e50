"""Runs p4_model, on loopback or in the middle of a rack."""

import json
import os
import subprocess

from askrack.bmv2 import DEVICE
from askrack.rack import DEVICE_ADDRESS, DEVICE_MAC, Middle
from harness import PATIENCE

BAD_NETWORK = ["--loss", 5, "--duplicate", 5, "--delay", 1, "--seed", 1]


class Model:
    def __init__(self, launch, *options):
        command = [os.environ["P4_MODEL"], *map(str, options)]
        self.process = launch(command, stdout=subprocess.PIPE)
        ready, self.address = self.process.stdout.readline().decode().split()
        assert ready == "ready"

    def stop(self):
        """Returns its counters."""
        self.process.terminate()
        printed, _ = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0
        return json.loads(printed)


class Tofino(Middle):
    """Four pipes, which the rack's ports take in turn."""

    backend = "tofino"

    def __init__(self, *options):
        self._options = options

    def start(self, rack):
        ports = [f"{port.interface}:{at % 4}" for at, port in enumerate(rack.ports)]
        own = ["--address", DEVICE_ADDRESS, "--mac", DEVICE_MAC, "--pipes", 4]
        self.model = Model(rack.box.start, *own, *self._options, *ports)

    def switch_options(self):
        return ["--device", DEVICE]
