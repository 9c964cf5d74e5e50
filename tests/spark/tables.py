"""Tables from a seed, with a column of each type."""

import json
import math
import random
import struct
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal


def integer(bits):
    def draw(rng):
        return rng.randint(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) >> rng.randrange(bits)

    return draw, [0, -1, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1]


def decimal(digits, scale):
    def scaled(unscaled):
        return f"{Decimal(f'{unscaled}e-{scale}'):f}"

    def draw(rng):
        return scaled(rng.choice((-1, 1)) * rng.randrange(10 ** rng.randint(1, digits)))

    return draw, [scaled(0), scaled(10**digits - 1), scaled(1 - 10**digits)]


def real(rng):
    return rng.uniform(-1, 1) * 10 ** rng.randint(-12, 18)


def any_double(rng):
    (value,) = struct.unpack("d", rng.randbytes(8))
    return value if math.isfinite(value) else 1.0


def text(rng):
    length = rng.choice((1, 3, 7, 8, 9, 16, 17, 40, 300))
    return "".join(rng.choices("abAB \0é漢😀", k=length)).encode().hex()


def day(rng):
    return date(1970, 1, 1) + timedelta(rng.randint(-40000, 40000))


def moment(rng):
    return datetime(1970, 1, 1) + timedelta(microseconds=rng.randint(-(2**52), 2**52))


NOT_FINITE = ["NaN", "Infinity", "-Infinity"]
MOMENTS = ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"]

# Each column's SQL from the text of a value, a way to draw that text, and its extremes.
COLUMNS = {
    "flag": ("boolean(?)", lambda rng: rng.random() < 0.5, [True, False]),
    "i8": ("tinyint(?)", *integer(8)),
    "i16": ("smallint(?)", *integer(16)),
    "i32": ("int(?)", *integer(32)),
    "i64": ("bigint(?)", *integer(64)),
    "f32": ("float(?)", real, [0.0, -0.0, 3.4028235e38, 1.4e-45, *NOT_FINITE]),
    "f64": ("double(?)", real, [0.0, -0.0, *NOT_FINITE]),
    "finite": ("double(?)", real, [1e100, -1e100, 1e-100, 0.1]),
    "wild": ("double(?)", any_double, [sys.float_info.max, -sys.float_info.max, 5e-324, -5e-324]),
    # Spark sums the first as a long, and holds the first two in one.
    "d7": ("cast(? AS DECIMAL(7, 2))", *decimal(7, 2)),
    "d18": ("cast(? AS DECIMAL(18, 6))", *decimal(18, 6)),
    "d25": ("cast(? AS DECIMAL(25, 0))", *decimal(25, 0)),
    "d38": ("cast(? AS DECIMAL(38, 10))", *decimal(38, 10)),
    "day": ("date(?)", day, ["0001-01-01", "1582-10-10", "1970-01-01", "9999-12-31"]),
    "instant": ("timestamp(?)", moment, MOMENTS),
    "clock": ("cast(? AS TIMESTAMP_NTZ)", moment, MOMENTS),
    "months": ("cast(int(?) AS INTERVAL MONTH)", *integer(32)),
    "span": ("cast(cast(? AS DECIMAL(18, 6)) AS INTERVAL SECOND)", *decimal(18, 6)),
    "bytes": (
        "unhex(?)",
        lambda rng: rng.randbytes(rng.randrange(20)).hex(),
        ["", "00", "80", "ff"],
    ),
    # Among the extremes are bytes that are no UTF-8, which Spark allows.
    "name": ("string(unhex(?))", text, ["", "00", "20", "6100", "efbfbf", "f0908080", "ff"]),
}
# The sums of these may overflow. Each has one sign, so that no part of a sum overflows unless the
# whole does: only then does Spark's outcome not depend on the order of the rows.
ONE_SIGNED = {"big": "i64", "wide": "d38"}


@dataclass(frozen=True)
class Profile:
    rows: int
    values: int  # The most that a column has.
    nulls: float = 0.1
    skew: float = 1


PROFILES = [
    Profile(rows=1500, values=12),
    Profile(rows=2000, values=2000, skew=6),
    Profile(rows=200, values=30, nulls=0.85),
    Profile(rows=0, values=1),
    Profile(rows=3000, values=3000, nulls=0),
    Profile(rows=3, values=3, nulls=0.3),
]


def profile(seed):
    return PROFILES[seed % len(PROFILES)]


def draw_column(rng, source, shape):
    _, draw, extremes = COLUMNS[source]
    values = [str(value) for value in extremes + [draw(rng) for _ in range(shape.values)]]
    rng.shuffle(values)
    return [
        None
        if rng.random() < shape.nulls
        else values[int(len(values) * rng.random() ** shape.skew)]
        for _ in range(shape.rows)
    ]


def with_one_sign(rng, values):
    sign = rng.choice(("", "-"))
    largest = str(2**63 - 1)
    return [
        value and sign + (largest if value == str(-(2**63)) else value.lstrip("-"))
        for value in values
    ]


def write(session, seed, folder):
    """As Parquet, in up to four files."""
    rng, shape = random.Random(seed), profile(seed)
    sources = {name: name for name in COLUMNS} | ONE_SIGNED
    columns = {name: draw_column(rng, source, shape) for name, source in sources.items()}
    for name in ONE_SIGNED:
        columns[name] = with_one_sign(rng, columns[name])
    rows = [
        json.dumps({name: values[row] for name, values in columns.items()}) + "\n"
        for row in range(shape.rows)
    ]
    texts = folder.with_suffix(".json")
    texts.mkdir()
    files = rng.randint(2, 4)
    for file in range(files):
        (texts / f"{file}.json").write_text("".join(rows[file::files]))
    frame = session.read.json(str(texts), ", ".join(f"{name} STRING" for name in sources))
    typed = [f"{COLUMNS[of][0].replace('?', name)} AS {name}" for name, of in sources.items()]
    table = frame.selectExpr(*typed)
    table.write.parquet(str(folder))
    folder.with_suffix(".schema").write_text(table._jdf.schema().toDDL())


def load(cluster, seed):
    """Makes the table the view `t`."""
    folder = cluster.driver.folder / f"table-{seed}"
    if not folder.exists():
        write(cluster.plain, seed, folder)
    # Spark would run a job to find it.
    schema = folder.with_suffix(".schema").read_text()
    for session in cluster.sessions:
        session.read.schema(schema).parquet(str(folder)).createOrReplaceTempView("t")
