from backend_suite import run_suite_in_rack


def test_the_backend_suite(new_rack, middle):
    run_suite_in_rack(new_rack(middle, senders=1))
