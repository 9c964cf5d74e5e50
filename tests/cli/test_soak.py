"""A short run of what soak_fleet.py does for an hour."""

from soak_fleet import soak


def test_rows_add_up_through_random_kills(tmp_path):
    assert all(fleet.blows for fleet in soak(tmp_path, seconds=20, seed=3))
