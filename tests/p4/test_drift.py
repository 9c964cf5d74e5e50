"""Keeps the P4 program and the softswitch from drifting apart where p4lang's tools are missing."""

import os
import subprocess

import bmv2_trace


def test_the_trace_is_of_this_source():
    recorded_hash, _ = bmv2_trace.load()
    assert recorded_hash == bmv2_trace.source_hash(), (
        f"the P4 source has changed since BMv2 was recorded: {bmv2_trace.HOW_TO_RECORD}"
    )


def test_the_softswitch_answers_as_bmv2_did():
    _, recorded = bmv2_trace.load()
    text = "".join(f"{line}\n" for line in recorded)
    replayed = subprocess.check_output([os.environ["REPLAY"]], input=text, text=True).splitlines()
    for at, (from_bmv2, from_softswitch) in enumerate(zip(recorded, replayed, strict=True)):
        assert from_softswitch == from_bmv2, f"line {at + 2}, after: {recorded[at - 1]}"
    answers = [bytes.fromhex(line[4:]) for line in recorded if line.startswith("out ")]
    assert {answer[bmv2_trace.TYPE_AT] for answer in answers} == {2, 4, 5, *range(7, 14)}
