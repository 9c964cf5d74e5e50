"""`--metrics` on a receiver and a sender: what is served, and to whom."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from harness import address_of, ask, assert_refused, eventually, finish, free_address, output
from streams import EPOCH, as_jsonl, await_line, draw_events, expected_sums, get, samples_in, stamp

TABLE = ("--key", "k", "--agg", "sum:v")
PLACE = ("--listen", "127.0.0.1:0", "--task", "t", "--window", "10s", "--state-dir", "state")
TLS = ("--metrics-cert", "tls.crt", "--metrics-key", "tls.key")
TOKEN = ("--metrics-token-file", "token")


class Receiver:
    def __init__(self, start, *options, table=TABLE, metrics="127.0.0.1:0"):
        self.table = table
        options = (*table, "--lateness", 0, "--output", "out.csv", *options)
        self.process = start("recv", *PLACE, "--metrics", metrics, *options)
        self.address = address_of(self.process)
        self.metrics = await_line(self.process, "metrics on ").split()[-1]

    def sending(self, *options):
        return ("send", "--to", self.address, "--task", "t", "--time", "ts", *self.table, *options)

    def send(self, data, name="in.jsonl"):
        Path(name).write_bytes(data)
        output(ask(*self.sending(name)))

    def once(self, name, value):
        def look():
            samples = samples_in(get(self.metrics)[1])
            return samples.get((name, frozenset())) == value and samples

        return eventually(look)

    def window(self, start=EPOCH):
        return self.once("ask_window_start_timestamp_seconds", start)


def family(samples, name, label="k"):
    return {dict(labels).get(label): n for (metric, labels), n in samples.items() if metric == name}


def test_the_last_window_is_served_and_a_late_row_does_not_replace_it(start):
    receiver = Receiver(start)
    events = draw_events(1, 1000, 30)
    receiver.send(as_jsonl(events))
    last = {key: n for (at, key), n in expected_sums(events).items() if at == stamp(EPOCH + 20)}
    samples = receiver.window(EPOCH + 20)
    assert family(samples, "ask_sum_v_per_window") == last
    assert family(samples, "ask_window_length_seconds") == {None: 10}
    assert family(samples, "ask_recv_tuples_in_total") == {None: 1000}
    receiver.send(as_jsonl([{"ts": EPOCH + 20, "k": "late", "v": 1}]))
    eventually(lambda: "late" in Path("out.csv").read_text())
    receiver.send(as_jsonl([{"ts": EPOCH, "k": "older", "v": 1}]))
    eventually(lambda: "older" in Path("out.csv").read_text())
    samples = receiver.once("ask_recv_windows_incomplete_total", 2)
    assert family(samples, "ask_sum_v_per_window") == last
    assert get(receiver.metrics, "/healthz") == (200, "ok\n")


def test_no_two_keys_share_a_series(start):
    receiver = Receiver(start)
    labels = {
        b'a""b\\c\nd\r': 'a"b\\c\nd\r',
        b"\xff": "\\xff",
        b"\xfe": "\\xfe",
        b"\\xff": "\\x5cxff",
        b"a\0": "a\\x00",
        b"": "\\N",
        b"\\N": "\\x5cN",
        "é".encode(): "é",
    }
    lines = (b'%d,"%s",%d\n' % (EPOCH, key, i) for i, key in enumerate(labels))
    receiver.send(b"ts,k,v\n" + b"".join(lines).replace(b',"",', b",,"), "in.csv")
    served = family(receiver.window(), "ask_sum_v_per_window")
    assert served == {label: i for i, label in enumerate(labels.values())}


def test_any_columns_get_valid_and_distinct_names(start):
    aggregates = "count,x-y=sum:v,x.y=max:v,x_y_2=min:v,min:text,sum:huge,sum:none"
    receiver = Receiver(start, table=("--key", "a b,a-b,__name__,9é", "--agg", aggregates))
    header = "ts,a b,a-b,__name__,9é,v,text,huge,none\n"
    rows = "".join(f"{EPOCH},p,q,r,s,{v},abc,-1e308,\n" for v in (1, 2))
    receiver.send((header + rows).encode(), "in.csv")
    labels = frozenset({"a_b": "p", "a_b_2": "q", "key___name__": "r", "key_9__": "s"}.items())
    served = {name: n for (name, found), n in receiver.window().items() if found == labels}
    totals = {"count": 2, "x_y": 3, "x_y_2": 2, "x_y_2_2": 1, "sum_huge": float("-inf")}
    assert served == {f"ask_{name}_per_window": n for name, n in totals.items()}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool (Prometheus) is not installed")
def test_promtool_accepts_the_page(start):
    receiver = Receiver(start, table=("--key", "k", "--agg", "count,sum:v,total=mean:v"))
    receiver.send(as_jsonl({"ts": EPOCH, "k": key, "v": 0.1} for key in ('"\n\\', "", None)))
    assert len(family(receiver.window(), "ask_count_per_window")) == 3
    page = get(receiver.metrics)[1].encode()
    checked = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("options", "kept"), [((), 5000), (("--metrics-series", 7), 3), (("--metrics-series", 0), 0)]
)
def test_the_cap_keeps_the_largest(start, options, kept):
    receiver = Receiver(start, *options, table=("--key", "k", "--agg", "sum:v,count"))
    totals = {f"k{i}": i * 7919 % 1000 for i in range(12_000)}
    receiver.send(as_jsonl({"ts": EPOCH, "k": key, "v": n} for key, n in totals.items()))
    samples = receiver.window()
    largest = sorted(totals.items(), key=lambda row: (-row[1], row[0]))[:kept]
    assert family(samples, "ask_sum_v_per_window") == dict(largest)
    assert family(samples, "ask_window_series_left_out") == {None: 2 * (12_000 - kept)}


def test_a_sender_serves_its_counters_and_is_healthy_once_it_has_joined(start):
    def follow(*sending):
        sender = start(*sending, "--follow", "--metrics", "127.0.0.1:0", "in.jsonl")
        return await_line(sender, "metrics on ").split()[-1]

    Path("in.jsonl").write_bytes(b"{oops\n" + as_jsonl(draw_events(1, 10, 10)))
    assert get(follow("send", "--to", free_address(), "--task", "t"), "/healthz")[0] == 503
    metrics = follow(*Receiver(start).sending())
    eventually(lambda: "\nask_send_bad_records_total 1\n" in get(metrics)[1])
    assert get(metrics, "/healthz")[0] == 200


@pytest.fixture
def credentials():
    output(ask("keygen", "token"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
    subprocess.run(["openssl", *request.split(), *files.split()], check=True, capture_output=True)
    return ssl.create_default_context(cafile="tls.crt"), Path("token").read_text().strip()


@pytest.mark.parametrize("options", [(), TLS, TOKEN, ("--key-file", "token")])
@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0"])
def test_beyond_loopback_a_window_needs_tls_and_a_token(credentials, options, address):
    ended = ask("recv", *PLACE, "--metrics", address, *options)
    assert_refused(ended, "TLS and a token", "--insecure")
    assert ended.returncode == 2


def test_only_the_token_opens_the_page(start, credentials):
    tls, token = credentials
    metrics = Receiver(start, *TLS, *TOKEN, metrics="0.0.0.0:0").metrics.replace(
        "0.0.0.0", "127.0.0.1"
    )
    for wrong in "", "Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}0", f"Basic {token}":
        assert get(metrics, headers={"Authorization": wrong}, tls=tls)[0] == 401
    assert get(metrics, tls=tls)[0] == 401
    status, page = get(metrics, headers={"Authorization": f"Bearer {token}"}, tls=tls)
    assert (status, "ask_recv_" in page) == (200, True)
    assert get(metrics, "/healthz", tls=tls)[0] == 200


def test_insecure_lifts_that(start):
    metrics = Receiver(start, "--insecure", metrics="0.0.0.0:0").metrics
    assert get(metrics.replace("0.0.0.0", "127.0.0.1"), headers={"Host": "hub"})[0] == 200


def test_bad_credentials_are_refused_at_the_start(credentials):
    Path("short").write_text("abc\n")
    for options, cause in [
        (("--metrics-token-file", "short"), "16 characters"),
        (("--metrics-token-file", "absent"), "No such file"),
        (("--metrics-cert", "tls.crt"), "need each other"),
        (("--metrics-cert", "tls.crt", "--metrics-key", "token"), "in PEM"),
    ]:
        assert_refused(ask("recv", *PLACE, "--metrics", "127.0.0.1:0", *options), cause)


@pytest.mark.parametrize("options", [(), ("--key-file", "key")])
def test_on_loopback_another_hosts_name_is_refused(start, options):
    output(ask("keygen", "key"))
    metrics = Receiver(start, *options).metrics
    hosts = {"localhost:1": 200, "[::1]:1": 200, "127.0.0.1.example:1": 403, "example": 403}
    assert {host: get(metrics, headers={"Host": host})[0] for host in hosts} == hosts


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
@pytest.mark.parametrize(("options", "status"), [((), 403), (("--key-file", "key"), 200)])
def test_on_loopback_other_users_need_the_receiver_to_have_a_key(start, options, status):
    output(ask("keygen", "key"))
    receiver = Receiver(start, *options)
    assert get(receiver.metrics)[0] == 200
    os.seteuid(65534)
    try:
        assert get(receiver.metrics)[0] == status
    finally:
        os.seteuid(0)
    receiver.process.terminate()
    assert finish(receiver.process).returncode == 0
