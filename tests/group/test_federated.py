"""The federated-learning example, against scikit-learn's central training."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest

datasets = pytest.importorskip("sklearn.datasets", reason="install python3-sklearn")
linear_model = pytest.importorskip("sklearn.linear_model")


@pytest.fixture
def digits(tmp_path):
    pixels, labels = datasets.load_digits(return_X_y=True)
    lines = (",".join(f"{n:.0f}" for n in [*x, y]) for x, y in zip(pixels, labels, strict=True))
    (tmp_path / "digits.csv").write_text("\n".join(lines))
    return tmp_path / "digits.csv"


def central_accuracy():
    pixels, labels = datasets.load_digits(return_X_y=True)
    train = [number for number in range(len(labels)) if number % 5]
    model = linear_model.LogisticRegression(max_iter=1000).fit(pixels[train] / 16, labels[train])
    return 100 * model.score(pixels[::5] / 16, labels[::5])


def federate(digits, workers, *options):
    """The server's accuracy, and the mean size of what each worker sent."""
    with ExitStack() as running:

        def start(*command, **streams):
            process = running.enter_context(
                subprocess.Popen(map(str, command), text=True, **streams)
            )
            running.callback(process.kill)
            return process

        listen = ["--listen", "127.0.0.1:0"]
        switch = start(os.environ["ASK_COMMAND"], "switch", *listen, stderr=subprocess.PIPE, env={})
        env = {"ASK_BACKEND": "softswitch", "ASK_SWITCH": switch.stderr.readline().split()[-1]}
        ranks = [
            start(
                os.environ["FEDERATED"],
                rank,
                workers,
                digits,
                *options,
                stdout=subprocess.PIPE,
                env=env,
            )
            for rank in range(workers + 1)
        ]
        lines = [rank.communicate(timeout=100)[0] for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0] * len(ranks)
    accuracy, *sizes = (float(re.search(r"\d[\d.e+-]*", line)[0]) for line in lines)
    return accuracy, sizes


@pytest.mark.parametrize("workers", [3, 5])
def test_it_comes_within_a_point_of_central_training(digits, workers):
    accuracy, central = federate(digits, workers)[0], central_accuracy()
    print(f"{workers} workers: {accuracy:.2f}%; central: {central:.2f}%")
    assert accuracy >= central - 1


def test_masks_hide_each_update_and_cancel_in_the_sum(digits):
    plain_accuracy, plain_sizes = federate(digits, 3)
    accuracy, sizes = federate(digits, 3, "--secure")
    assert accuracy == plain_accuracy
    # Uniform 32-bit integers in units of 2^-16 have a mean size of 16,384.
    assert max(plain_sizes) < 1
    assert min(sizes) > 12_000
