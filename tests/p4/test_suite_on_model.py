from backend_suite import run_suite, run_suite_in_rack
from device_model import Tofino


def test_the_backend_suite_on_loopback(launch, new_model):
    model = new_model("--pipes", 2)
    run_suite(launch, {"ASK_BACKEND": "tofino", "ASK_DEVICE": model.address})


def test_the_backend_suite_on_the_path(new_rack):
    tofino = Tofino()
    run_suite_in_rack(new_rack(tofino, senders=1))
    assert tofino.model.stop()["pipes"][0]["steered_rows"] > 0
