"""A key file counts only if nobody else can write it."""

import os
from pathlib import Path

import pytest
from harness import Finished, ask, assert_refused, totals
from users import ALICE, BOB, ROOT, as_user, ask_inside

REDUCE = ["reduce", "--key-file", "key"]


def write_key(mode: int, owner: int = -1, group: int = -1) -> None:
    Path("key").write_text("0123456789abcdef" * 4 + "\n")
    os.chown("key", owner, group)
    Path("key").chmod(mode)


def assert_opened(finished: Finished) -> None:
    assert totals(finished) == {b"a": 1}


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o644], ids=oct)
def test_others_may_read_it(mode: int) -> None:
    write_key(mode)
    assert_opened(ask(*REDUCE, data=b"a\t1\n"))


@pytest.mark.parametrize("mode", [0o666, 0o602], ids=oct)
def test_others_may_not_write_it(mode: int) -> None:
    write_key(mode)
    assert_refused(ask(*REDUCE), "key file key", f"{mode:04o}", "chmod 600")


def test_it_may_be_a_pipe() -> None:
    reading, writing = os.pipe()
    with os.fdopen(reading):
        os.write(writing, b"0123456789abcdef")
        os.close(writing)
        path = f"/dev/fd/{reading}"
        assert_opened(ask("reduce", "--key-file", path, data=b"a\t1\n", pass_fds=[reading]))


@pytest.mark.usefixtures("public")
@pytest.mark.parametrize(
    ("members", "group", "is_safe"),
    [("", ALICE, True), ("alice", ALICE, True), ("bob", ALICE, False), ("", BOB, False)],
)
def test_a_group_may_write_it_if_it_is_only_the_owner(
    members: str, group: int, is_safe: bool
) -> None:
    write_key(0o664, ALICE, group)
    Path("passwd").write_text(f"alice:x:{ALICE}:{ALICE}::/:/bin/sh\n")
    Path("group").write_text(f"alice:x:{ALICE}:{members}\nbob:x:{BOB}:\n")
    script = 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"'
    as_alice = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    finished = ask_inside(["unshare", "--mount", "sh", "-c", script, "sh", *as_alice], *REDUCE)
    if is_safe:
        assert_opened(finished)
    else:
        assert_refused(finished, "other users can write")


@pytest.mark.usefixtures("public")
def test_roots_group_may_not_write_it() -> None:
    write_key(0o660, ROOT, ROOT)
    assert_refused(ask(*REDUCE), "other users can write")


@pytest.mark.usefixtures("public")
@pytest.mark.parametrize("user", [ALICE, ROOT])
def test_it_may_not_be_another_users(user: int) -> None:
    write_key(0o444, BOB)
    assert_refused(ask(*REDUCE, **as_user(user)), f"belongs to user {BOB}")


@pytest.mark.usefixtures("public")
def test_it_may_be_roots_behind_a_link() -> None:
    """As systemd's credentials and Kubernetes' secrets are."""
    write_key(0o440, ROOT, ALICE)
    Path("key").rename("..data")
    Path("key").symlink_to("..data")
    assert_opened(ask(*REDUCE, data=b"a\t1\n", **as_user(ALICE)))


@pytest.mark.usefixtures("public")
def test_root_may_use_the_key_of_whoever_ran_sudo() -> None:
    write_key(0o644, ALICE)
    env = {"SUDO_UID": str(ALICE)}
    assert_opened(ask(*REDUCE, data=b"a\t1\n", env=env))
    assert_refused(ask(*REDUCE, env=env, **as_user(BOB)), f"belongs to user {ALICE}")


@pytest.mark.usefixtures("public")
def test_a_container_may_be_given_its_users_key_read_only() -> None:
    write_key(0o600, ALICE)
    script = 'mount --bind -o ro key key && exec "$@"'
    assert_opened(ask_inside(["unshare", "--mount", "sh", "-c", script, "sh"], *REDUCE))
