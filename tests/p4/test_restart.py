"""BMv2 restarts under a controller that stays. The hosts' TCP crosses it too."""

from askrack.bmv2 import Bmv2
from askrack.parties import Parties
from harness import PATIENCE
from rack_jobs import run_records
from trial import RECORDS, Trial


def test_a_task_outlives_a_restart_and_uses_the_switch_again(
    middle: Bmv2, parties: Parties
) -> None:
    def restart() -> None:
        middle.kill()
        middle.boot()
        middle.set_up()

    assert Trial(parties, PATIENCE).assert_used_again(restart)["switch_losses"] == 1


def test_a_switch_that_is_not_set_up_again_is_named(middle: Bmv2, parties: Parties) -> None:
    trial = Trial(parties, timeout=30)
    middle.kill()
    trial.end_input()
    middle.boot()
    trial.assert_all_name(f"bmv2 switch controlled from {trial.switch_address}")

    middle.set_up()
    run_records(parties, trial.switch_address, RECORDS)
