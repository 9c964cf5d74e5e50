"""scripts/rack around BMv2."""

import signal

import pytest
from askrack import text
from askrack.main import GCIDE_BYTES
from rack_command import interrupt, report, require, run_rack, runs

BMV2 = ["--backend", "bmv2"]


@pytest.fixture(autouse=True)
def _needs_bmv2():
    require("bmv2")


def test_counts_the_dictionary():
    finished = run_rack(*BMV2)
    assert report(finished, text.gcide_words(GCIDE_BYTES))["backend"] == "bmv2"
    print(finished.stdout)


@pytest.mark.parametrize(
    ("ending", "command"),
    [
        (signal.SIGINT, "--notifications-addr"),
        (signal.SIGHUP, "ask-setup"),
        (signal.SIGTERM, "--rank 2"),
    ],
)
def test_interruption_leaves_nothing(ending, command):
    interrupt(BMV2, ending, runs(command), whole_group=ending == signal.SIGINT)


def test_an_interrupted_compiler_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("BUILD_ROOT", str(tmp_path / "build"))
    interrupt(BMV2, signal.SIGTERM, runs("bmv2.p4 -o"))
    assert not list((tmp_path / "build" / "p4").iterdir())
