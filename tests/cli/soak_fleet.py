#!/usr/bin/env python3
"""Runs two fleets on loopback while their processes are killed at random, and checks every row.

In the first, any process may be hit. The second spares its receiver, a leaf and a sender, whose
memory and descriptors must then stay flat. ASK_COMMAND names the command.
"""

import argparse
import json
import math
import random
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from harness import PATIENCE, command_line, environment, free_address

SENDERS, LEAVES, KEYS, LATENESS = 6, 2, 40, 2
TICK, RECORDS_A_TICK, SECONDS_A_ROTATION = 0.05, 10, 45
QUERY = ("--task", "soak", "--key", "k", "--agg", "count,sum:v,max:v")
MOST_GROWTH = 1.2


class Party:
    """A process with its supervisor."""

    def __init__(self, name: str, folder: Path, *arguments: object) -> None:
        self.name, self.arguments, self.errors = name, arguments, folder / f"{name}.err"
        self.settings = {"ASK_KEY_FILE": str(folder / "key"), "ASK_STATE_DIR": str(folder)}
        self.acts_at = 0.0
        self.is_hit, self.last_signal = False, signal.SIGKILL
        self.usage: list[tuple[int, int]] = []
        self.absences: list[list[float]] = []  # Of a sender, from a clean stop until it is back.
        self.start()

    def start(self) -> None:
        with self.errors.open("ab") as errors:
            self.log_start = errors.tell()
            self.process = subprocess.Popen(
                command_line(self.arguments), stderr=errors, env=environment(self.settings)
            )

    def hit(self, number: signal.Signals, lasts: float) -> None:
        self.process.send_signal(number)
        self.is_hit, self.last_signal, self.acts_at = True, number, time.monotonic() + lasts
        if number == signal.SIGTERM and self.arguments[0] == "send" and not self.has_left():
            self.absences.append([time.time(), math.inf])

    def has_left(self) -> bool:
        return bool(self.absences) and self.absences[-1][1] == math.inf

    def supervise(self) -> None:
        if not self.is_hit:
            assert self.process.poll() is None, f"{self.name} ended:\n{self.errors.read_text()}"
            if self.has_left() and b"resuming" in self.errors.read_bytes()[self.log_start :]:
                self.absences[-1][1] = time.time()
        elif time.monotonic() >= self.acts_at and self.last_signal == signal.SIGSTOP:
            self.process.send_signal(signal.SIGCONT)
            self.is_hit = False
        elif time.monotonic() >= self.acts_at and self.process.poll() is not None:
            self.start()
            self.is_hit = False

    def measure(self) -> None:
        process = Path(f"/proc/{self.process.pid}")
        resident = re.findall(r"VmRSS:\s+(\d+)", (process / "status").read_text())[0]
        self.usage.append((int(resident), len(list((process / "fd").iterdir()))))

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.errors.read_text()[-2000:]


class Fleet:
    def __init__(self, folder: Path, dice: random.Random, *, spares: bool) -> None:
        folder.mkdir()
        subprocess.run(command_line(["keygen", folder / "key"]), check=True)
        self.folder, self.dice, self.output = folder, dice, folder / "windows.jsonl"
        hub, top, *leaves = (free_address() for _ in range(2 + LEAVES))
        self.receiver = Party(
            *("recv", folder, "recv", "--listen", hub, "--switch", top, *QUERY),
            *("--window", "1s", "--lateness", LATENESS, "--output", self.output),
        )
        self.switches = [
            Party(f"switch{i}", folder, "switch", "--listen", address, "--grace", 1)
            for i, address in enumerate([*leaves, top])
        ]
        self.logs = [folder / f"log{i}.jsonl" for i in range(SENDERS)]
        self.senders = [
            Party(
                *(log.stem, folder, "send", "--to", hub, *QUERY, "--id", log.stem, "--follow", log),
                *("--time", "ts", *(["--via", leaves[i % LEAVES]] if i < SENDERS - 1 else [])),
            )
            for i, log in enumerate(self.logs)
        ]
        self.parties = [self.receiver, *self.switches, *self.senders]
        self.spared = [self.receiver, self.switches[0], self.senders[0]] if spares else []
        self.expected: dict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0, 0])
        self.written_late: set[int] = set()
        self.blows: Counter[str] = Counter()
        self.rotations, self.all_joined_at = 0, 0.0

    def write(self) -> None:
        for log in self.logs:
            lines, times = "", []
            for _ in range(RECORDS_A_TICK):
                ts = round(time.time() - self.dice.random(), 3)
                key, value = f"k{self.dice.randrange(KEYS)}", self.dice.randrange(2**40)
                count, total, most = self.expected[int(ts), key]
                self.expected[int(ts), key] = [count + 1, total + value, max(most, value)]
                lines += json.dumps({"ts": ts, "k": key, "v": value}) + "\n"
                times.append(ts)
            with log.open("a") as file:
                cut = self.dice.randrange(len(lines))
                print(lines[:cut], end="", file=file, flush=True)
                file.write(lines[cut:])
            self.written_late |= {int(ts) for ts in times if time.time() > ts + LATENESS - 0.3}

    def rotate(self) -> None:
        self.rotations += 1
        for log in self.logs:
            log.rename(f"{log}.{self.rotations}")
            Path(f"{log}.{self.rotations - 5}").unlink(missing_ok=True)

    def strike(self) -> None:
        victims = [each for each in self.parties if each not in self.spared and not each.is_hit]
        victims += [self.receiver] * 2 * (self.receiver in victims)
        count = min(self.dice.choice([1, 1, 1, 2, 3, len(victims)]), len(victims))
        for victim in dict.fromkeys(self.dice.sample(victims, count)):
            number = self.dice.choice([signal.SIGKILL] * 4 + [signal.SIGSTOP, signal.SIGTERM])
            victim.hit(number, self.dice.choice([0, 0.3, 3, 8]) * self.dice.random())
            self.blows[f"{number.name} to {victim.arguments[0]}"] += 1

    def printed(self) -> tuple[dict[tuple[int, str], list[int]], set[int]]:
        totals: dict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0, 0])
        complete = set()
        with self.output.open() as lines:
            for row in map(json.loads, lines):
                cell = seconds_of(row["window"]), row["k"]
                found = [row["count"], row["sum_v"], row["max_v"]]
                count, total, most = totals[cell]
                totals[cell] = [count + found[0], total + found[1], max(most, found[2])]
                if row["complete"]:
                    assert cell not in complete, f"{cell} is complete twice"
                    assert found == self.expected[cell] or self.may_lack(cell[0]), row
                    complete.add(cell)
        return totals, {window for window, _ in complete}

    def may_lack(self, window: int) -> bool:
        """Windows are complete without a sender that has left. A record is up to 1 s old."""
        absences = (absence for sender in self.senders for absence in sender.absences)
        return (
            window in self.written_late
            or window <= self.all_joined_at
            or any(left - 2 < window <= back - LATENESS for left, back in absences)
        )

    def judge(self) -> None:
        totals, complete = self.printed()
        assert set(totals) <= set(self.expected)
        short = {cell[0] for cell, want in self.expected.items() if totals[cell] != want}
        assert not short, f"windows {sorted(short)} do not add up"
        print(
            f"{self.folder.name}: {sum(want[0] for want in self.expected.values()):,} records in "
            f"{len({window for window, _ in self.expected}):,} windows; "
            f"{len(complete):,} complete; "
            f"{dict(sorted(self.blows.items()))}"
        )

    def judge_usage(self) -> None:
        for party in self.spared:
            quarter = len(party.usage) // 4
            early, late = (
                [max(column) for column in zip(*samples, strict=True)]
                for samples in (party.usage[quarter : 2 * quarter], party.usage[-quarter:])
            )
            print(f"{party.name}: KiB and descriptors {early} in quarter 2, and {late} in 4")
            assert late[0] <= early[0] * MOST_GROWTH
            assert late[1] <= early[1] + SENDERS


def seconds_of(stamp: str) -> int:
    return int(datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z").timestamp())


def churn(fleets: list[Fleet], dice: random.Random, seconds: float) -> None:
    start = time.monotonic()
    rotates_at, strikes_at, measures_at = min(SECONDS_A_ROTATION, seconds / 2), 2.0, 0.0
    while (age := time.monotonic() - start) < seconds:
        for fleet in fleets:
            fleet.write()
            for party in fleet.parties:
                party.supervise()
            if age >= rotates_at:
                fleet.rotate()
            if age >= strikes_at:
                fleet.strike()
            for party in fleet.spared if age >= measures_at else []:
                party.measure()
        rotates_at += SECONDS_A_ROTATION * (age >= rotates_at)
        strikes_at += dice.expovariate(1 / min(10, seconds / 12)) * (age >= strikes_at)
        measures_at += age >= measures_at
        time.sleep(TICK)


def await_windows(fleet: Fleet, key: str) -> None:
    """Returns once each sender has had a record of its own through to the output."""
    now = int(time.time())
    fleet.written_late.add(now)
    for log in fleet.logs:
        fleet.expected[now, key + log.stem] = [1, 0, 0]
        with log.open("a") as file:
            print(json.dumps({"ts": now, "k": key + log.stem, "v": 0}), file=file)
    deadline = time.monotonic() + PATIENCE
    while not fleet.output.exists() or fleet.output.read_text().count(f'"{key}log') < SENDERS:
        assert time.monotonic() < deadline, f"{fleet.folder.name} has stalled"
        for party in fleet.parties:
            party.supervise()
        time.sleep(0.2)


def soak(folder: Path, seconds: float, seed: int) -> list[Fleet]:
    dice = random.Random(seed)
    fleets: list[Fleet] = []
    try:
        for name in ("all", "spared"):
            fleets.append(Fleet(folder / name, dice, spares=name == "spared"))
        for fleet in fleets:
            await_windows(fleet, "first")
            fleet.all_joined_at = time.time()
        churn(fleets, dice, seconds)
        for fleet in fleets:
            while any(each.is_hit for each in fleet.parties):
                for party in fleet.parties:
                    party.supervise()
                time.sleep(TICK)
            await_windows(fleet, "last")
            for party in [*fleet.senders, fleet.receiver]:
                party.stop()
            fleet.judge()
    finally:
        for party in (party for fleet in fleets for party in fleet.parties):
            party.process.kill()
            party.process.wait()
    return fleets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which the files stay")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for fleet in soak(arguments.keep or Path(scratch), arguments.seconds, arguments.seed):
            fleet.judge_usage()


if __name__ == "__main__":
    main()
