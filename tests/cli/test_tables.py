"""--agg on files as people save them, against Python's fractions."""

import csv
import gzip
import io
import json
import random
import subprocess
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from harness import Start, address_of, ask, assert_refused, finish, output

BANK = b"kind,debit\ncard,12.50\nwage,\ncard,0.75\n"
AGGREGATES = "count,count:v,sum:v,mean:v,min:v,max:v"


def table(name: str, content: bytes | str, options: str) -> list[str]:
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return output(ask("reduce", "--sort", *options.split(), name)).decode().splitlines()


def test_a_bank_export() -> None:
    assert table("in.csv", BANK, "--key kind --agg sum:debit") == [
        "kind,sum_debit",
        "card,13.25",
        "wage,",
    ]
    assert table("in.csv", BANK, "--key kind --value debit") == ["card,13.25", "wage,"]
    assert table(
        "in.csv", BANK, "--key kind --agg paid=sum:debit --agg count --output-format jsonl"
    ) == [
        '{"kind":"card","paid":13.25,"count":2}',
        '{"kind":"wage","paid":null,"count":1}',
    ]


def draw_number(dice: random.Random, is_wild: bool) -> str:
    digits = dice.randrange(-(10**38) + 1, 10**38) // 10 ** dice.randrange(38) or 1
    forms = [
        "",
        "NA",
        str(dice.randrange(-99, 100)),
        f"{dice.uniform(-1e3, 1e3):.{dice.randrange(9)}f}",
    ]
    wild = [
        repr(dice.gauss(0, 1) * 10.0 ** dice.randrange(-300, 300)),
        f"{digits // 10}E{dice.randrange(-50, 50):+}",
    ]
    return dice.choice(forms + wild * is_wild)


def draw_rows(seed: int, count: int) -> list[list[str]]:
    dice = random.Random(seed)
    keys = ["", "NA", "a", 'say "b"', "c,\nd", " 7", "é" * 200, *map(str, range(30))]
    return [
        [key := dice.choice(keys), dice.choice(keys[:4]), draw_number(dice, key in keys[::2])]
        for _ in range(count)
    ]


def as_csv(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "v"], *rows])
    return text.getvalue().encode()


def expected_of(rows: list[list[str]]) -> dict[object, list[object]]:
    groups = defaultdict(list)
    for a, b, value in filter(any, rows):  # A row of empty cells is a blank line.
        groups[a or None, b or None].append(value)
    expected: dict[object, list[object]] = {}
    for key, texts in groups.items():
        some = [Fraction(text) for text in texts if text not in ("", "NA")]
        rest = (
            [sum(some), float(sum(some) / len(some)), min(some), max(some)] if some else [None] * 4
        )
        expected[key] = [len(texts), len(some), *rest]
    return expected


def read_result(text: bytes) -> dict[object, list[object]]:
    rows = [json.loads(line, parse_float=Decimal) for line in text.splitlines()]
    for row in rows:
        row["mean_v"] = row["mean_v"] if row["mean_v"] is None else float(row["mean_v"])
    result = {(row.pop("a"), row.pop("b")): list(row.values()) for row in rows}
    assert len(result) == len(rows)
    return result


@pytest.mark.parametrize("count", [150, 40_000])
@pytest.mark.parametrize(
    "options",
    ["--threads 1", "--threads 3 --no-combine", "--combiner-memory 32K"],
)
def test_drawn_tables(count: int, options: str) -> None:
    rows = draw_rows(count, count)
    lists = ["--key", "a,b", "--agg", AGGREGATES, "--format", "csv", "--output-format", "jsonl"]
    assert read_result(
        output(ask("reduce", *lists, *options.split(), data=as_csv(rows)))
    ) == expected_of(rows)


@pytest.mark.parametrize("op", ["sum", "min", "max"])
def test_one_value_needs_no_flag(op: str) -> None:
    rows = [[key, "", value] for key, _, value in draw_rows(1, 20_000) if key.isdigit()]
    data = "".join(f"{key}\t{value}\n" for key, _, value in rows).encode()
    lines = output(ask("reduce", "--op", op, data=data)).decode().splitlines()
    found = {(key, None): Fraction(value) for key, value in map(str.split, lines)}
    assert found == {
        key: row[{"sum": 2, "min": 4, "max": 5}[op]] for key, row in expected_of(rows).items()
    }


def test_senders_leaves_and_partitions(start: Start) -> None:
    lists = ["--task", "t", "--key", "a,b", "--agg", AGGREGATES]
    via = address_of(start("switch", "--listen", "127.0.0.1:0"))
    receiving = [
        "recv",
        "--listen",
        "127.0.0.1:0",
        "--senders",
        3,
        "--partitions",
        2,
        "--format",
        "jsonl",
    ]
    receivers = [
        start(*receiving, *lists, "--partition", p, "--output", f"{p}.out") for p in range(2)
    ]
    to, parts = ",".join(map(address_of, receivers)), [draw_rows(seed, 5000) for seed in range(3)]
    senders = []
    for rank, rows in enumerate(parts):
        Path(f"{rank}.csv").write_bytes(as_csv(rows))
        senders.append(
            start("send", "--to", to, *lists, "--via", via if rank else "", f"{rank}.csv")
        )
    assert [output(finish(party)) for party in senders + receivers] == [b""] * 5
    assert read_result(Path("0.out").read_bytes() + Path("1.out").read_bytes()) == expected_of(
        [row for rows in parts for row in rows]
    )


def test_peers_that_differ_are_told_where(start: Start) -> None:
    receiver = start(
        "recv", "--listen", "127.0.0.1:0", "--task", "t", "--senders", 2, "--agg", "max:1"
    )
    send = ["send", "--to", address_of(receiver), "--task", "t", "--agg"]
    assert_refused(ask(*send, "min:1"), "the sender has min:1, and the receiver has max:1")
    first = start(*send, "max:1")
    second = start(*send, "max:1")
    first.stdin.write(b"5\n")
    first.stdin.close()
    assert_refused(finish(second, b"2024-01-01\n"), "types differ", "dates", "integers")


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ("1||NA|2", "sum:v,count:v", "3,2"),
        ("3.0|1e+05", "sum:v", "100003"),
        ("9007199254740992|1|1|0", "sum:v,mean:v", "9007199254740994,2251799813685248.5"),
        ("1e308|1e308|-1e308|4.9e-324|-1e308", "mean:v,count", "0.0,5"),
        ("9223372036854775807|1", "sum:v", "9223372036854775808"),
        ("0.1|0.2", "sum:v,mean:v --decimals 2", "0.30,0.15"),
        ('"1,234.50"|"1,000"', "sum:v --thousands", "2234.5"),
        ('"1,5"|"1.000,25"', "sum:v --decimal-comma", '"1001,75"'),
        ("1|inf", "sum:v,min:v,max:v", "Infinity,1,Infinity"),
        ("-inf|inf|nan", "mean:v,min:v,max:v", "NaN,-Infinity,NaN"),
        ("TRUE|false|1", "sum:v", "2"),
        ("TRUE|NA|FALSE", "count:v", "2"),
        ("FALSE|" * 9 + "NA", "max:v,count:v", "false,9"),
        ("true|" * 9 + "false|true", "min:v,max:v", "false,true"),
        ("15-Mar-24|15-Mar-85", "min:v,max:v", "1985-03-15,2024-03-15"),
        ("9|10|N/A|\\N", "min:v,max:v", "9,10"),
        ("NA|DE|ZA", "min:v,max:v,count:v", "DE,ZA,3"),
        ("NA|NA", "max:v --type v=text", "NA"),
        ("9|10|x", "max:v,min:v --type v=text", "x,10"),
        ("9|x|NA", "count:v", "3"),
        ("2024-03-01|NULL|2023-12-31", "max:v,min:v,count:v", "2024-03-01,2023-12-31,2"),
        ("1/5/2024|12/31/2023", "max:v --date-order mdy", "2024-01-05"),
        ("1.5.2024|31.12.2023", "max:v", "2024-05-01"),
        ("2024-03-01|2024-02-29 23:59:59.5", "min:v", "2024-02-29T23:59:59.500"),
        ("2024-03-01T00:30:00+01:00|2024-02-29T23:45:00Z", "max:v", "2024-02-29T23:45:00Z"),
        ("9:05|14:30", "max:v", "14:30:00"),
    ],
)
def test_a_column(values: str, options: str, expected: str) -> None:
    content = "v,other\n" + "".join(f"{value},x\n" for value in values.split("|"))
    assert table("in.csv", content, f"--agg {options}")[1:] == [expected]


@pytest.mark.parametrize(
    ("values", "aggregate", "way_out"),
    [
        ("1/5/2024", "max:v", "in.csv:2: --date-order"),
        ("2024-02-30", "max:v", "in.csv:2: --type v=text"),
        ("2024-03-01|soon", "max:v", "in.csv:3: --type v=text"),
        ("2024-03-01 12:00|2024-03-01 12:00Z", "max:v", "in.csv:3: zone"),
        ("9|10|unknown", "max:v", "in.csv:4: --null"),
        ("unknown|9|10", "max:v", "in.csv:3: --null"),
        ("15-Mar-55", "max:v", "in.csv:2: four digits"),
        ("true|yes", "max:v", "in.csv:3: --type v=text"),
        ("kr 9|kr 10", "max:v", "in.csv:2: --type v=text"),
        ("Rs. 9", "max:v", "in.csv:2: --type v=text"),
        ("$9|$10", "max:v", "in.csv:2: --type v=text"),
        ("Jan-24|Feb-24", "max:v", "in.csv:2: --type v=text"),
        ("NA|NA", "count:v", "--type v=number"),
        ("NA|" * 40_000 + "DE", "min:v", "--type v=number"),
        ("NA|" + "1|" * 40_000 + "DE", "count:v", "--type v=number"),
        ('"1,234"', "sum:v", "in.csv:2: --thousands"),
        ("12%", "mean:v", "in.csv:2: not a number"),
        ("x" * 20_000, "min:v,max:v", "in.csv:2: 16384 bytes"),
        ("1" * 500_000, "sum:v", "in.csv:2: limit of 38"),
        ("1|v,other\n2", "sum:v", "in.csv:3: repeats the header"),
        ("a|v,other\nb", "count:v", "in.csv:3: repeats the header"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_unclear_names_the_way_out(values: str, aggregate: str, way_out: str) -> None:
    Path("in.csv").write_text("v,other\n" + "".join(f"{value},x\n" for value in values.split("|")))
    assert_refused(ask("reduce", "--agg", aggregate, "in.csv"), *way_out.split(": "))


def test_a_header_is_not_counted_in_silence() -> None:
    assert table("in.csv", BANK, "--agg count --header") == ["count", "3"]
    assert table("in.csv", BANK, "--agg count --no-header") == ["count", "4"]
    assert_refused(ask("reduce", "--agg", "count", "in.csv"), "in.csv:1", "--header")
    assert table("in.csv", "a,1\nb,2\n", "--agg count") == ["count", "2"]


@pytest.mark.parametrize("options", ["--op count --key 1", "--agg count --key 1"])
@pytest.mark.parametrize(
    "text", ["k,v\nwest,1.50\n", "k,v\n\nwest,\nwest,2024-03-01\n", "k,,v\nwest,x,1\n"]
)
def test_a_count_does_not_take_in_a_header(text: str, options: str) -> None:
    Path("in.csv").write_text(text)
    assert_refused(ask("reduce", *options.split(), "in.csv"), "in.csv:1", "--no-header")
    assert "k,1" not in table("in.csv", text, f"{options} --header")
    assert "k,1" in table("in.csv", text, f"{options} --no-header")


@pytest.mark.parametrize(
    ("parts", "options", "count"),
    [
        (["NA 1", "DE"], "", None),
        (["DE NA", "2024-03-01 NULL"], "", None),
        (["NA 1", "2 " * 40_000 + "DE"], "", None),
        (["NA 1", "DE"], "--type v=text", 3),
        (["NA 1", "DE"], "--type v=number", 2),
        (["NA 1", "2024-03-01"], "", 2),
        (["1", "NA DE"], "", 3),
    ],
)
def test_a_count_does_not_depend_on_the_split(
    start: Start, parts: list[str], options: str, count: int | None
) -> None:
    task = ["--task", "t", "--agg", "count:v"]
    receiver = start("recv", "--listen", "127.0.0.1:0", "--senders", 2, *task)
    to = address_of(receiver)
    for rank, part in enumerate(parts):
        Path(f"{rank}.csv").write_text("\n".join(["v", *part.split(), ""]))
        start("send", "--to", to, *task, *options.split(), f"{rank}.csv")
    if count is None:
        assert_refused(finish(receiver), "types differ", "--type")
    else:
        assert output(finish(receiver)).split() == [b"count_v", b"%d" % count]


def test_na_in_the_count_of_a_window() -> None:
    rows = b"t,v\n1800000000,DE\n1800000000,NA\n1800000001,ZA\n"
    command = ["reduce", "--format", "csv", "--window", "10s", "--time", "t", "--agg", "count:v"]
    Path("in.csv").write_bytes(rows.replace(b"DE", b"1").replace(b"ZA", b"2"))
    assert_refused(ask(*command, "in.csv"), "in.csv:3", "--type v=number")
    ended = ask(*command, data=rows)
    assert b"--type v=text" in ended.stderr
    assert ended.stdout.endswith(b",2,false\n")
    assert output(ask(*command, "--type", "v=text", data=rows)).endswith(b",3,true\n")


def test_integers_of_every_length_are_printed_whole() -> None:
    numbers = {sign * (10**n + d) for n in range(19) for d in (-1, 0, 1) for sign in (1, -1)}
    numbers |= {n * 10_001 for n in range(10_000)}
    lines = table("in.tsv", "".join(f"{n}\t{n}\n" for n in numbers), "")
    assert lines == sorted(f"{n}\t{n}" for n in numbers)


def test_names() -> None:
    content = '"Town, county",=x,"Price, net"\n12" pizza,@a,3\n'
    Path("in.csv").write_text(content)
    finished = ask(
        "reduce",
        "--key",
        "Town, county",
        "--agg",
        "sum:Price, net,max:=x",
        "--output-format",
        "tsv",
        "in.csv",
    )
    assert output(finished) == b'Town, county\tsum_Price, net\tmax_=x\n12" pizza\t3\t@a\n'
    finished = ask("reduce", "--header", "--key", "2", "--agg", "min:2,n=sum:3", "in.csv")
    assert finished.stdout == b"'=x,min_=x,n\n'@a,'@a,3\n"


def test_order() -> None:
    content = "a,b,v\nx,,-10\nx,2,-9.5\nx!,1,1e21\n,1,\ny,1,0.002\nz,1,0.01\nw,1,0\nv,1,0\n"
    keys = [line.rsplit(",", 1)[0] for line in table("in.csv", content, "--key a,b --agg count")]
    assert keys == ["a,b", "v,1", "w,1", "x,2", "x,", "x!,1", "y,1", "z,1", ",1"]
    for aggregate in "sum:v", "mean:v":
        lines = output(
            ask("reduce", "--key", "a,b", "--agg", aggregate, "--top", 9, "in.csv")
        ).split()
        assert [
            line.rsplit(b",", 1)[0] for line in lines[1:]
        ] == b"x!,1 z,1 y,1 v,1 w,1 x,2 x, ,1".split()


LOG = """{"at": {"route": "/a", "zone": [{"route": 1}]}, "ms": 0.1, "ok": true}
{"at": {"route": "/a"}, "ms": "0.2", "ok": false}
{"at.route": "", "ms": 123456789012345678901234567890.5}

{"at": null, "ms": null}
"""


def test_json_lines() -> None:
    assert table("in.jsonl", LOG, "--key at.route --agg sum:ms,mean:ok,count:at") == [
        '{"at.route":"","sum_ms":123456789012345678901234567890.5,"mean_ok":null,"count_at":0}',
        '{"at.route":"/a","sum_ms":0.3,"mean_ok":0.5,"count_at":2}',
        '{"at.route":null,"sum_ms":null,"mean_ok":null,"count_at":0}',
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"k": "a", "v": 1', "in.jsonl:2: not one whole JSON object"),
        ('{"k": "a"} {"k": "b"}', "not one whole"),
        ('[{"k": "a"}]', "jq -c"),
        ('{"k": "a"} "b', "not valid JSON"),
        ('{"k": "a", "k": "b"}', "comes twice"),
        ('{"k": {"a": 1}}', "a.b"),
        ('{"k": "\\ud800"}', "surrogate"),
        ('{"x": ' + "[" * 100_000, "limit of 64"),
        ('{"k": "a", "V": 1}', 'no line has the field "v"'),
    ],
    ids=lambda text: text[:30],
)
def test_bad_json(line: str, cause: str) -> None:
    Path("in.jsonl").write_text(f'{{"k": "\\ud83d\\ude00"}}\n{line}\n{{"k": "c"}}\n')
    assert_refused(ask("reduce", "--key", "k", "--agg", "sum:v", "in.jsonl"), *cause.split(": "))


def zstd(data: bytes) -> bytes:
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize(("ending", "compress"), [("gz", gzip.compress), ("zst", zstd)])
def test_compressed_files(ending, compress) -> None:
    data, name, options = as_csv(draw_rows(5, 20_000)), f"in.csv.{ending}", "--key a --agg sum:v"
    whole = compress(data[:1001]) + compress(data[1001:])
    assert table(name, whole, options) == table("in.csv", data, options)
    for size in 0, 5, len(whole) // 2, len(whole) - 1:
        Path(name).write_bytes(whole[:size])
        assert_refused(ask("reduce", *options.split(), name), name, "truncated")
    for damaged in whole[:-2] + bytes([whole[-2] ^ 1]) + whole[-1:], whole + b"more", data:
        Path(name).write_bytes(damaged)
        assert_refused(ask("reduce", *options.split(), name), name, "damaged")
