"""Runs tests/api/backend_test.c on a device or across a rack."""

import os
import re
import subprocess

from askrack.parties import Parties
from harness import environment

PATIENCE = 800
SETTINGS = {"--device": "ASK_DEVICE", "--interface": "TEST_INTERFACES"}


def run_suite(launch, env):
    command = [os.environ["API_TESTS"], "--filter", "backend/*", "--jobs", "1"]
    # Every cell of a lease costs five frames, to blank and to drain.
    process = launch(command, env=environment(env | {"ASK_CELLS": "256"}), stderr=subprocess.PIPE)
    report = process.communicate(timeout=PATIENCE)[1].decode(errors="replace")
    assert process.returncode == 0, report
    assert re.search(r"Passing: [1-9]\d* \| Failing: 0 \| Crashing: 0", report), report


def run_suite_in_rack(rack):
    """The receivers are on the controller's host, and the senders across the middle."""
    near, options = rack.middle.controller(rack), rack.middle.switch_options()
    env = {
        "ASK_BACKEND": rack.middle.backend,
        "ASK_KEY_FILE": Parties(rack, os.environ["ASK_COMMAND"]).env["ASK_KEY_FILE"],
        "TEST_FAR_SIDE": f"/run/netns/{rack.senders[0].namespace},{near.address}",
    }
    pairs = list(zip(options[::2], options[1::2], strict=True))
    for option, name in SETTINGS.items():
        if values := [value for given, value in pairs if given == option]:
            env[name] = ",".join(values)
    run_suite(near.start, env)
