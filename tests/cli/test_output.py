"""The order and the formats of a result."""

import csv
import io
import json

import pytest
from harness import aggregate, as_tsv, ask, assert_refused, draw_records, output, records

RECORDS = draw_records(seed=3, count=100_000, key_count=50_000)
TSV = as_tsv(RECORDS)
AWKWARD_KEYS = ["a,b", 'say "hi"', "two\nlines", "tab\there", "cr\rhere", " pad ", "", "é€😀"]
AWKWARD_KEYS += ["\x1b[2J", "back\\slash", "=1+1", '","x":"', "a;b"]


def as_csv(keys: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows((key, place) for place, key in enumerate(keys))
    return text.getvalue().encode()


def test_sort() -> None:
    printed = records(ask("reduce", "--sort", "--threads", 3, data=TSV))
    assert printed == sorted(aggregate(RECORDS).items())


def test_sort_of_keys_that_overflow_the_output_buffer() -> None:
    rows = [(b"%d" % (n * 7919 % 10007) + b"x" * 300, n) for n in range(10007)]
    assert records(ask("reduce", "--sort", "--threads", 2, data=as_tsv(rows))) == sorted(rows)


@pytest.mark.parametrize("limit", [0, 1, 1000, 10**12])
def test_top_breaks_ties_by_key(limit: int) -> None:
    counts = aggregate(RECORDS, "count").items()
    best = sorted(counts, key=lambda row: (-row[1], row[0]))[:limit]
    options = ["reduce", "--op", "count", "--top", limit]
    assert records(ask(*options, data=TSV)) == best
    assert records(ask(*options, "--sort", data=TSV)) == sorted(best)


def test_keys_stay_inside_their_csv_field() -> None:
    options = ["--format", "csv", "--no-escape-formulas"]
    text = output(ask("reduce", *options, data=as_csv(AWKWARD_KEYS))).decode()
    rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert sorted(rows) == sorted([key, str(place)] for place, key in enumerate(AWKWARD_KEYS))


def test_keys_stay_inside_their_json_string() -> None:
    keys = [*AWKWARD_KEYS, "nul\0"]
    options = ["--format", "csv", "--output-format", "jsonl"]
    lines = output(ask("reduce", *options, data=as_csv(keys))).splitlines()
    got = {row["key"]: row["value"] for row in map(json.loads, lines)}
    assert got == {key: place for place, key in enumerate(keys)}


@pytest.mark.parametrize(("key", "shown"), [("a\tb", "a\\x09b"), ("a\nb", "a\\x0ab")])
def test_tsv_refuses_a_key_by_name(key: str, shown: str) -> None:
    data = as_csv([*map(str, range(20_000)), key])
    finished = ask("reduce", "--format", "csv", "--output-format", "tsv", data=data)
    assert_refused(finished, shown, "--output-format csv")


def test_json_refuses_a_key_that_is_not_utf8() -> None:
    finished = ask("wordcount", "--output-format", "jsonl", data=b"fine caf\xe9")
    assert_refused(finished, "caf\\xe9", "--encoding")


def test_escape_formulas() -> None:
    options = ["--format", "csv", "--escape-formulas", "--sort"]
    finished = ask("reduce", *options, data=b'"=SUM(1,2)",-1\n@x,2\nplain,3\n')
    assert output(finished) == b"\"'=SUM(1,2)\",-1\n'@x,2\nplain,3\n"


def test_csv_escapes_formulas_unasked() -> None:
    formulas = ["=1+1", "+1+1", "-1+1", "@x", "\t=1", "\r=1", " =1", "-A1", "-1e", "-.", "'=1+1"]
    harmless = ["-5", "+3.25", "-1,5", "-1e-05", "-.5", "-", "", "a=1", "'tis", '"=1"', "a\r=1"]
    keys = formulas + harmless
    finished = ask("reduce", "--format", "csv", data=as_csv(keys))
    rows = csv.reader(io.StringIO(finished.stdout.decode(), newline=""), strict=True)
    printed = [key for key, _ in sorted(rows, key=lambda row: int(row[1]))]
    assert (finished.returncode, printed) == (0, ["'" + key for key in formulas] + harmless)
    assert f"before {len(formulas)} keys".encode() in finished.stderr
    assert b"--no-escape-formulas" in finished.stderr


@pytest.mark.parametrize(
    ("key", "escaped"),
    [(b"=1+1", b"'=1+1"), (b'"=1+1"', b'\'"=1+1"'), (b"a\r=1", b"a\r'=1"), (b"-5", b"-5")],
)
def test_tsv_escapes_formulas_if_asked(key: bytes, escaped: bytes) -> None:
    assert records(ask("reduce", data=key + b"\t1\n")) == [(key, 1)]
    assert records(ask("reduce", "--escape-formulas", data=key + b"\t1\n")) == [(escaped, 1)]


@pytest.mark.parametrize(
    ("form", "expected"),
    [("tsv", b"a\t-0,25\n"), ("csv", b'a,"-0,25"\n'), ("jsonl", b'{"key":"a","value":-0.25}\n')],
)
def test_decimal_comma(form: str, expected: bytes) -> None:
    options = ["--decimals", 2, "--decimal-comma", "--output-format", form]
    assert output(ask("reduce", *options, data=b"a\t1,5\na\t-1,75\n")) == expected


def test_counts_have_no_decimals() -> None:
    assert output(ask("reduce", "--op", "count", "--decimals", 2, data=b"a\t1.5\n")) == b"a\t1\n"
