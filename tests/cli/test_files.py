"""Files as people have them give the clean result, or a message with the way out."""

import bz2
import csv
import gzip
import io
import lzma
import random
from collections import Counter
from pathlib import Path

import pytest
from harness import Finished, ask, assert_refused, output, totals

CLEAN = "tea\t3\ncafé\t5\ntea\t4\n"
SHOP = "day,item,price,note\n1,tea,3,\n2,café,5,x\n2,tea,4,\n".encode()
MARK = "\ufeff".encode()


def reduce_file(name: str, options: str, content: bytes) -> Finished:
    Path(name).write_bytes(content)
    return ask("reduce", "--sort", *options.split(), name)


@pytest.mark.parametrize(
    ("name", "options", "content"),
    [
        ("in.tsv", "", CLEAN.replace("\n", "\r\n").encode()),
        ("in.tsv", "", CLEAN.encode("utf-8-sig")),
        ("in.tsv", "", CLEAN.rstrip().encode()),
        ("in.tsv", "", "\n\ntea\t +3 \n \n\t\ncafé\t5\t\ntea\t04\n\n".encode()),
        ("in.tsv", "--header", f"\nitem\tprice\n{CLEAN}".encode()),
        ("in.tsv", "--skip 2 --header", f"Sales\n\nitem\tprice\n{CLEAN}".encode("utf-8-sig")),
        ("in.tsv", "--encoding UTF-16", CLEAN.encode("utf-16")),
        ("in.tsv", "--encoding UTF-16LE", ("\ufeff" + CLEAN).encode("utf-16-le")),
        ("in.tsv", "--encoding windows-1252", CLEAN.encode("cp1252")),
        ("in.tsv", "--key 2", "3\ttea\n5\tcafé\n4\ttea\n".encode()),
        ("in.tsv", "--key item --value price", SHOP.replace(b",", b"\t")),
        ("IN.CSV", "", '"tea","3"\r\n,\r\ncafé, 5,\r\ntea,4'.encode("utf-8-sig")),
        ("in.txt", "--format csv", CLEAN.replace("\t", ",").encode()),
        ("in.txt", "--delimiter ;", CLEAN.replace("\t", ";").encode()),
        ("in.txt", "--delimiter tab", CLEAN.replace("tea", '"tea"', 1).encode()),
        ("in.csv", "--key item --value price", b"\xef\xbb\xbf" + SHOP),
        ("in.csv", "--header", "item,price,,\ntea,3,,\ncafé,5\ntea,4,,\n".encode()),
        ("in.tsv", "", b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(True))),
        ("in.csv", "", '\ufeff\ufefftea,3\n\ufeff\n\ufeff"café",5\n"\ufefftea",4'.encode()),
        ("in.tsv", "--key 2", "3\t\ufefftea\n\ufeff5\tcafé\n4\ttea\n".encode()),
        ("in.tsv", "--encoding UTF-16", CLEAN[:6].encode("utf-16") + CLEAN[6:].encode("utf-16")),
        ("in.tsv", "", CLEAN.replace("\n", "\r").encode()),
        ("in.csv", "--skip 1", 'Sales\rtea,3\r"café",5\rtea,4\r\n'.encode()),
        ("in.csv", "", "sep=;\r\ntea;3\r\ncafé;5\r\ntea;4\r\n".encode("utf-8-sig")),
        ("in", "--key a --value b", "sep=|\ra|b\rtea|3\rcafé|5\rtea|4".encode()),
        ("in.tsv", "", "tea\t3.0\ntea\t\ncafé\t.5e1\ntea\tNA\ntea\t4.5\ntea\t(0.50)\n".encode()),
        ("in.tsv", "--null -", f"{CLEAN}tea\t-\n".encode()),
        ("in.tsv.gz", "", gzip.compress(CLEAN[:7].encode()) + gzip.compress(CLEAN[7:].encode())),
        (
            "in.csv.GZ",
            "--encoding UTF-16",
            gzip.compress(CLEAN.replace("\t", ",").encode("utf-16")),
        ),
        ("in.jsonl", "", b'{"key":"tea","value":7}\r\n\n{"value":"5","key":"caf\\u00e9"}'),
        ("in.csv", "--key ITEM --value Price", SHOP),
        ("in.csv", "--header --key 2 --value 3", SHOP),
        ("in.csv", "--skip 1 --key item --value price", b'Sales of 5" cups\n' + SHOP),
    ],
)
def test_clean_result(name: str, options: str, content: bytes) -> None:
    finished = reduce_file(name, f"{options} --output-format tsv", content)
    assert output(finished).decode() == "café\t5\ntea\t7\n"


@pytest.mark.parametrize(
    ("name", "options", "content", "line", "way_out"),
    [
        ("in.tsv", "", b"\nitem\tprice\na\t1\n", 2, "--header"),
        ("in.tsv", "", b"Sales\na\t1\n", 1, "--skip"),
        ("in.tsv", "", b"a\t1\nb\t-\n", 2, "--null"),
        ("in.tsv", "--decimals 2", b"a\t1.005\n", 1, "more places than --decimals"),
        ("in.tsv", "", b"a\t1,234\n", 1, "--decimal-comma"),
        ("in.csv", "--delimiter ;", b"a;1.234\n", 1, "--thousands"),
        ("in.tsv", "", b'"a"\t"1"\n', 1, "--delimiter tab"),
        ("in.tsv", "", b"a,1\n", 1, "--format csv"),
        ("in.tsv", "", b"a\t1\t2\n", 1, "--value"),
        ("in", "--op count --key 1", b"tea,1\ntea,2\n", 1, "--format csv"),
        ("in", "", b'{"key":"a","value":1}\n', 1, "--format jsonl"),
        ("in.tsv", "--op count", CLEAN.encode("utf-16"), 1, "--encoding UTF-16"),
        ("in.tsv", "--op count", CLEAN.encode("utf-16-be"), 1, "--encoding UTF-16BE"),
        ("in.tsv", "--encoding ascii", CLEAN.encode(), 2, "not valid ascii"),
        ("in.tsv", "--encoding UTF-16", CLEAN.encode("utf-16")[:-1], 3, "not valid UTF-16"),
        ("in.tsv", "--encoding windows-1252", CLEAN.encode("utf-8-sig"), 1, "drop --encoding"),
        ("in", "--op count", gzip.compress(SHOP, mtime=0), 1, "zcat"),
        ("in.bz2", "--op count", bz2.compress(SHOP), 1, "bzcat"),
        ("in.xz", "--op count", lzma.compress(SHOP), 1, "xzcat"),
        ("in.csv", "", b"a,1\nb,1,234\n", 2, "1,234"),
        ("in.csv", "", b'a,"1,234"\n', 1, "thousands"),
        ("in.csv", "", b"tea;1,50\n", 1, "--delimiter ';'"),
        ("in.csv", "--op count", b"tea;1\n", 1, "--delimiter ';'"),
        ("in.csv", "", b"a,1\nb,2\rc,3\n", 2, "carriage return"),
        ("in.csv", "--header", SHOP, 1, "--key"),
        ("in.csv", "--key item --value cost", SHOP, 1, '"cost"'),
        ("in.csv", "--key a --value b", b"a,b,b\nx,1,2\n", 1, "its number"),
        ("in.csv", "--key shop --value qty", b"shop,off,qty,price\nn,0,1,50\nn,2,70\n", 3, "has 4"),
        ("in.csv", "--key shop --value qty", b"shop,off,qty\nn,1,234,\n", 2, "has 3"),
        ("in.csv", "--key a --value b", b"a,b,c,,\nn,1,2,,\nn,2,,\n", 3, "has 5"),
        ("in.csv", "--key a --value c", b"a,b,c,d,\nn,0,1,50,\nn,2,70,\n", 3, "may lack a cell"),
        ("in.csv", "--key k --value v", b"k,v,\na,1,234\n", 2, "no heading"),
        ("in.tsv", "--header --op count", b"a\tb\nx\t1\n1\n", 3, "has 2"),
        ("in.tsv", "--header", b"a\tb\nx\t1\t\n", 2, "has 2"),
        ("in.tsv", "--op count", b"tea" + MARK + b"tea\n", 1, "byte-order mark"),
        ("in.csv", "--key a,,b --op count", b"b,,a\n", 1, "empty COLUMN"),
        ("in.csv", "--op count --key 1" + ",1" * 16, b"a\n", 1, "at most 16"),
        ("in.csv", "--key 1 --value 9", b"a,1\n", 1, "2 of 9 columns"),
    ],
)
def test_message(name: str, options: str, content: bytes, line: int, way_out: str) -> None:
    assert_refused(reduce_file(name, options, content), f"{name}:{line}: ", way_out)


def test_money_is_exact() -> None:
    content = b"a;0,1\n" * 1000 + b"b;90071992547409,93\nb;0,01\n"
    finished = reduce_file("in.csv", "--delimiter ; --decimals 2 --decimal-comma", content)
    assert output(finished) == b"a;100,00\nb;90071992547409,94\n"


def test_several_key_columns_make_one_key() -> None:
    finished = reduce_file("in.csv", "--key item,day --op count --output-format tsv", SHOP)
    assert output(finished).decode() == "café,2\t1\ntea,1\t1\ntea,2\t1\n"


def test_each_file_has_its_own_header() -> None:
    Path("one.csv").write_bytes(b"item,price\ntea,1\n")
    Path("two.tsv").write_bytes(b"price\titem\n2\ttea\n")
    finished = ask("reduce", "--key", "item", "--value", "price", "one.csv", "two.tsv")
    assert output(finished) == b"tea,3\n"


@pytest.mark.parametrize("second", [b"qty,store\n5,7\n", b"store,price\n7,5\n"])
@pytest.mark.parametrize("options", ["--header", "--header --key 1 --value 2"])
def test_headings_that_differ_between_files(second: bytes, options: str) -> None:
    Path("one.csv").write_bytes(b"store,qty\n7,3\n")
    Path("same.csv").write_bytes(MARK + b"\nStore, QTY\r\n7,5\r\n")
    Path("empty.csv").touch()
    Path("two.csv").write_bytes(second)
    files = ["empty.csv", "one.csv", "same.csv"]
    assert output(ask("reduce", *options.split(), *files)) == b"7,8\n"
    assert_refused(ask("reduce", *options.split(), *files, "two.csv"), "two.csv:1: ", "one.csv")


@pytest.mark.parametrize("again", ["{0}\t{1}", "{1}\t{0}", "\ufeff{0}\t{1}\r"])
@pytest.mark.parametrize("lines", [1, 50_000])
@pytest.mark.parametrize(
    ("options", "headings"),
    [
        ("--header", "item qty"),
        ("--header", "1 2024"),
        ("--header --op count", "item qty"),
        ("--key qty --op count --delimiter tab", "item qty"),
    ],
)
def test_a_header_that_comes_again(options: str, headings: str, lines: int, again: str) -> None:
    names = headings.split()
    rows = "tea\t1\n" * (lines - 1) + f"{names[0]}\t1\n"
    first = "\t".join(names) + "\n" + rows
    assert reduce_file("in", options, first.encode()).returncode == 0
    joined = first + again.format(*names) + "\n" + rows
    assert_refused(reduce_file("in", options, joined.encode()), f"in:{lines + 2}: ", "the header")


def test_a_word_may_be_its_heading_in_another_case() -> None:
    counted = reduce_file("in.tsv", "--key word --op count", b"word\nfoo\nWord\n")
    assert totals(counted) == {b"foo": 1, b"Word": 1}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["Town, county"], "Ely, Cambs"),
        (["year,town, county,Town"], '2024,"Ely, Cambs",Ely'),
        (["Town,year"], "Ely,2024"),
        (["Town, county", "3"], '"Ely, Cambs",2024'),
    ],
)
def test_a_heading_may_hold_a_comma(keys: list[str], expected: str) -> None:
    data = b"Town\tTown, county\tyear\tpeople, all\nEly\tEly, Cambs\t2024\t5\n"
    options = [f"--key={key}" for key in keys]
    finished = ask("reduce", *options, "--value", "people, all", data=data)
    assert totals(finished) == {expected.encode(): 5}


@pytest.mark.parametrize("command", ["reduce", "wordcount"])
def test_joined_files_that_begin_with_a_mark(command: str) -> None:
    lines = [b"tea\t1\n", b"\xef\xbc\x8c\t1\n" * 40_000]
    finished = ask(command, data=(MARK + b"".join(lines)) * 3)
    expected = {b"tea": 3, b"\xef\xbc\x8c": 120_000}
    assert totals(finished) == expected | ({b"1": 120_003} if command == "wordcount" else {})


def test_a_mark_ends_a_word() -> None:
    assert totals(ask("wordcount", data=(MARK + b"tea") * 2 + MARK)) == {b"tea": 2}


def test_wordcount_drops_the_mark_and_converts() -> None:
    text = "naïve 😀 naïve " * 30_000
    expected = Counter(text.encode().split())
    assert totals(ask("wordcount", data=text.encode("utf-8-sig"))) == expected
    assert totals(ask("wordcount", "--encoding", "UTF-16", data=text.encode("utf-16"))) == expected


def test_large_csv_with_line_ends_in_its_fields() -> None:
    dice = random.Random(4)
    keys = ["k" + "".join(dice.choices('ab,"\n\n ', k=n % 30)) for n in range(3000)]
    drawn = dice.choices(keys, k=60_000)
    text = io.StringIO()
    csv.writer(text).writerows((key, 1) for key in drawn)
    content = text.getvalue().encode()

    printed = output(reduce_file("in.csv", "--threads 4", content)).decode()
    rows = csv.reader(io.StringIO(printed, newline=""), strict=True)
    assert {key: int(value) for key, value in rows} == Counter(drawn)
    next_line = content.count(b"\n") + 1
    assert_refused(reduce_file("in.csv", "--threads 4", content + b"a,x\n"), f":{next_line}: ")
