"""Reads the description of a rack, and refuses one with mistakes."""

import configparser
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

MOST_PIPES = 4
SPEEDS = ("1G", "10G", "25G", "40G", "50G", "100G", "200G", "400G")
FECS = ("none", "fc", "rs")
AUTONEGS = ("default", "on", "off")
GROUP_BIT = 1 << 40


class SetupError(Exception):
    pass


@dataclass(frozen=True)
class Port:
    name: str
    hosts: list[int]  # MAC addresses.
    speed: str | None
    fec: str | None
    autoneg: str


@dataclass(frozen=True)
class Description:
    address: int
    mac: int
    controller: str
    pipes: int | None
    ports: list[Port]


def read_description(path: Path) -> Description:
    # No heading can be empty, so [DEFAULT] is as unknown as any other.
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=["#"], default_section=""
    )
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), source=str(path))
        return _parse(parser)
    except configparser.Error as error:
        raise SetupError(" ".join(str(error).split())) from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (SetupError, UnicodeError) as error:
        raise SetupError(f"{path}: {error}") from None


def _parse(parser: configparser.ConfigParser) -> Description:
    ports = [_port(name, parser[name]) for name in parser.sections() if name != "switch"]
    if "switch" not in parser:
        raise SetupError("there is no [switch] section")
    switch = parser["switch"]
    _check_keys("switch", switch, ["address", "mac", "controller"], ["pipes"])
    pipes = _choice("switch", switch, "pipes", [str(n + 1) for n in range(MOST_PIPES)])
    mac = _mac("switch", switch["mac"])
    if switch["controller"] not in [port.name for port in ports]:
        raise SetupError(f"the controller's port has no [port {switch['controller']}] section")
    owners = {mac: "switch"}
    for port in ports:
        for host in port.hosts:
            if host in owners:
                shown = host.to_bytes(6, "big").hex(":")
                raise SetupError(f"{shown} is in both [{owners[host]}] and [port {port.name}]")
            owners[host] = f"port {port.name}"
    address = _address(switch["address"])
    return Description(address, mac, switch["controller"], int(pipes) if pipes else None, ports)


def _port(section: str, values: Mapping[str, str]) -> Port:
    number = "(?:0|[1-9][0-9]*)"
    named = re.fullmatch(f"port ({number}(?:/{number})?)", section)
    if not named:
        raise SetupError(f"[{section}] is not [switch], nor a port such as [port 1] or [port 1/0]")
    _check_keys(section, values, ["hosts"], ["speed", "fec", "autoneg"])
    return Port(
        named[1],
        [_mac(section, text) for text in values["hosts"].replace(",", " ").split()],
        _choice(section, values, "speed", SPEEDS),
        _choice(section, values, "fec", FECS),
        _choice(section, values, "autoneg", AUTONEGS) or "default",
    )


def _check_keys(
    section: str, values: Mapping[str, str], needed: list[str], optional: list[str]
) -> None:
    for key in values:
        if key not in needed + optional:
            raise SetupError(f"[{section}] takes {', '.join(needed + optional)}, but not {key}")
    for key in needed:
        if key not in values:
            raise SetupError(f"[{section}] needs {key}")


def _choice(
    section: str, values: Mapping[str, str], key: str, choices: Collection[str]
) -> str | None:
    if key not in values:
        return None
    for choice in choices:
        if choice.lower() == values[key].lower():
            return choice
    raise SetupError(f"[{section}] {key} is {values[key]!r}, not one of {', '.join(choices)}")


def _mac(section: str, text: str) -> int:
    if not re.fullmatch("[0-9a-f]{2}(:[0-9a-f]{2}){5}", text.lower()):
        raise SetupError(f"[{section}] {text!r} is not a MAC address such as 02:00:00:00:00:01")
    mac = int(text.replace(":", ""), 16)
    if mac & GROUP_BIT or not mac:
        raise SetupError(f"[{section}] {text} is not a unicast MAC address")
    return mac


def _address(text: str) -> int:
    try:
        address = IPv4Address(text)
    except ValueError:
        raise SetupError(f"[switch] {text!r} is not an IPv4 address such as 192.0.2.254") from None
    if address.is_multicast or address.is_loopback or address.is_unspecified or address.is_reserved:
        raise SetupError(f"[switch] {text} is not an address that hosts can reach it at")
    return int(address)
