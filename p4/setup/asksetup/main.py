"""The command line."""

import argparse
import sys
from pathlib import Path

from . import bfrt, bmv2, tofino
from .description import SetupError, read_description


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Sets up a switch that runs the bundled P4 program. Run it after each boot of "
        "the switch, and when the rack changes, while no task runs."
    )
    targets = parser.add_subparsers(dest="target", required=True)
    software = targets.add_parser("bmv2", help="through simple_switch_CLI")
    software.add_argument("--cli", default="simple_switch_CLI", help="default: %(default)s")
    software.add_argument("--thrift-ip", default="localhost", help="default: %(default)s")
    software.add_argument("--thrift-port", default="9090", help="default: %(default)s")
    chip = targets.add_parser("tofino", help="through BF Runtime's client, under $SDE_INSTALL")
    chip.add_argument("--server", default="localhost:50052", help="default: %(default)s")
    chip.add_argument("--device-id", type=int, default=0, help="default: %(default)s")
    chip.add_argument("--program", help="its name in bf_switchd (default: the first)")
    for target in (software, chip):
        target.add_argument("description", type=Path, help="of the rack, like rack.ini")
    return parser


def main() -> int:
    options = _parser().parse_args()
    try:
        rack = read_description(options.description)
        if options.target == "bmv2":
            thrift = ["--thrift-ip", options.thrift_ip, "--thrift-port", options.thrift_port]
            bmv2.set_up(rack, [options.cli, *thrift])
        else:
            tofino.check(rack)
            client = bfrt.load_client()
            with bfrt.connect(client, options.server, options.device_id, options.program) as device:
                tofino.set_up(rack, device)
    except SetupError as error:
        print(f"ask-setup: {error}", file=sys.stderr)
        return 1
    return 0
