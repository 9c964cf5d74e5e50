"""Queries from a seed, over a table `t` of tables.py, and what their results must be."""

import math
import random
from dataclasses import dataclass, field
from fractions import Fraction

from tables import COLUMNS

FLOATS = ["f32", "f64", "finite", "wild"]
KEYS = [
    *COLUMNS,
    *("i32 % 5", "year(day)", "substr(name, 1, 2)", "i64 > 0", "-f64", "finite * 0"),
    *("coalesce(i8, 0)", "coalesce(name, '')", "i16 IS NULL"),
]
# No sum of these overflows in a table of that size.
INTEGERS = ["i8", "i16", "i32", "bigint(i16) * i8", "coalesce(i32, 7)", "if(flag, 1, 0)"]
DECIMALS = ["d7", "d18", "d25", "d7 * i8", "coalesce(d18, 0)"]
REALS = [*FLOATS, "finite * i8", "coalesce(finite, 0.5)"]
CONDITIONS = [
    *("flag", "i32 > 0", "name IS NOT NULL", "f64 < 1", "day >= DATE '1970-01-01'"),
    *("i8 % 2 = 0 OR i16 IS NULL", "length(bytes) > 99"),
]


def exact_sum(values, count=1):
    """The double nearest to the sum over `count`."""
    if not all(map(math.isfinite, values)):
        return sum(value for value in values if not math.isfinite(value))
    exact = sum(map(Fraction, values)) / count
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def exact_mean(values):
    return exact_sum(values, len(values))


@dataclass
class Aggregate:
    function: str
    argument: str
    distinct: bool = False
    condition: str = ""

    @property
    def oracle(self):
        """Where Spark's result depends on the order of the rows, this computes it from them."""
        if self.argument in DECIMALS or self.argument == "wide":
            return None
        if self.function.endswith("avg"):
            return exact_mean
        return exact_sum if self.function.endswith("sum") and self.argument in REALS else None

    def sql(self, for_oracle=False):
        function, argument = self.function, self.argument
        if for_oracle and self.oracle:
            function = "collect_list"
            argument = f"double({argument})" if argument in REALS else argument
        call = f"{function}({'DISTINCT ' * self.distinct}{argument})"
        return f"{call} FILTER (WHERE {self.condition})" if self.condition else call

    def actual(self, text):
        """A value of the result, in a form that compares as it should."""
        if text is not None and self.oracle:
            return repr(float(text))
        # The two zeros are equal, so either may be the least.
        return "0.0" if text == "-0.0" and self.function in ("min", "max") else text

    def expected(self, text):
        """The same from what plain Spark gives for `sql(for_oracle=True)`."""
        if text is None or not self.oracle:
            return self.actual(text)
        parse = float if self.argument in REALS else int
        values = [parse(value) for value in text.strip("[]").split(", ") if value]
        return repr(self.oracle(values)) if values else None


@dataclass
class Query:
    """In `template`, {aggregates} stands for the aggregates, whose columns are a0, a1 and so on."""

    template: str
    aggregates: list = field(default_factory=list)
    by: tuple = ("libask",)
    settings: dict = field(default_factory=dict)
    ordered: bool = False
    cached: bool = False
    may_fail: bool = False

    def sql(self, for_oracle=False):
        calls = (f"{each.sql(for_oracle)} AS a{i}" for i, each in enumerate(self.aggregates))
        return self.template.format(aggregates=", ".join(calls))

    @property
    def may_pass_38_digits(self):
        return any(each.argument == "wide" for each in self.aggregates)


class Generator:
    """Each method in SHAPES makes a query of one shape."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.ansi = rng.random() < 0.5
        keys = rng.sample(KEYS, rng.choice((1, 1, 2, 3, 5)))
        self.first_key = keys[0]
        self.keys = ", ".join(f"{key} AS k{i}" for i, key in enumerate(keys))
        self.names = ", ".join(f"k{i}" for i in range(len(keys)))
        self.where = f"WHERE {rng.choice(CONDITIONS[:-1])}" if rng.random() < 0.3 else ""
        self.source = f"(SELECT {self.keys}, * FROM t {self.where})"

    def aggregate(self):
        rng = self.rng
        function, arguments = rng.choice(
            [
                ("count", ["*", "1", "i8, name", *COLUMNS]),
                ("sum", INTEGERS if self.ansi else [*INTEGERS, "i64"]),
                ("sum", DECIMALS),
                ("sum", REALS),
                ("avg", [*INTEGERS, "i64", *REALS]),
                ("avg", DECIMALS),
                ("min", KEYS),
                ("max", KEYS),
                (rng.choice(("try_sum", "try_avg")), ["big", "i32", "d18", "finite"]),
            ]
        )
        condition = rng.choice(CONDITIONS) if rng.random() < 0.25 else ""
        return Aggregate(function, rng.choice(arguments), condition=condition)

    def aggregates(self):
        return [self.aggregate() for _ in range(self.rng.randint(1, 7))]

    def grouped(self, source=None, more=""):
        columns = f"{self.names}, {{aggregates}}{more}"
        return f"SELECT {columns} FROM {source or self.source} GROUP BY {self.names}"

    def plain(self):
        return Query(self.grouped(), self.aggregates())

    def many_aggregates(self):
        return Query(self.grouped(), [self.aggregate() for _ in range(20)])

    def overflow(self):
        """Can fail in only one way, since of two errors either could come first. A mean has two."""
        functions = ("sum", "sum", "sum" if self.ansi else "avg", "try_sum", "try_avg")
        risky = Aggregate(self.rng.choice(functions), self.rng.choice(("big", "wide")))
        return Query(self.grouped(), [risky, *self.aggregates()], may_fail=self.ansi)

    def expressions_of_aggregates(self):
        more = ", sum(i32) - count(*) * 2 AS x, k0 IS NULL AS y, sum(d7) / count(*) AS z"
        return Query(self.grouped(more=more), self.aggregates())

    def having(self):
        condition = self.rng.choice(("count(*) > 1", "sum(i16) < 0", "max(name) IS NOT NULL"))
        return Query(f"{self.grouped()} HAVING {condition}", self.aggregates())

    def order_by(self):
        limit = self.rng.choice(("", "LIMIT 5"))
        sql = f"{self.grouped(more=', count(*) AS n')} ORDER BY n DESC, {self.names} {limit}"
        return Query(sql, self.aggregates(), ordered=True)

    def select_distinct(self):
        return Query(f"SELECT DISTINCT {self.names} FROM {self.source}")

    def distinct(self):
        argument = self.rng.choice(("i8", "i32", "d18", "finite"))
        functions = self.rng.sample(("count", "sum", "avg"), 2)
        distinct = [Aggregate(function, argument, distinct=True) for function in functions]
        return Query(self.grouped(), distinct + self.aggregates())

    def several_distinct(self):
        distinct = [
            Aggregate("count", argument, True, self.rng.choice(("", *CONDITIONS[:2])))
            for argument in self.rng.sample(list(COLUMNS), 2)
        ]
        return Query(self.grouped(), distinct + self.aggregates() * self.rng.randrange(2))

    def count_distinct_without_keys(self):
        sql = f"SELECT count(DISTINCT k0) AS n, count(*) AS m FROM {self.source}"
        return Query(sql, by=("libask", "Spark"))

    def rollup(self):
        sets = self.rng.choice(("ROLLUP (k0, flag)", "CUBE (k0, flag)", "GROUPING SETS (k0, flag)"))
        columns = "k0, flag, grouping_id() AS level, {aggregates}"
        return Query(f"SELECT {columns} FROM {self.source} GROUP BY {sets}", self.aggregates())

    def join_below(self):
        hint = self.rng.choice(("BROADCAST", "MERGE", "SHUFFLE_HASH"))
        kind = self.rng.choice(("INNER", "LEFT"))
        joined = f"{self.source} {kind} JOIN range(-300, 300, 1, 2) r ON r.id = i16 % 500"
        source = f"(SELECT /*+ {hint}(r) */ * FROM {joined})"
        return Query(self.grouped(source, ", sum(id) AS x"), self.aggregates())

    def join_above(self):
        hint = self.rng.choice(("BROADCAST", "MERGE", "SHUFFLE_HASH"))
        kind = self.rng.choice(("INNER", "RIGHT" if hint == "BROADCAST" else "FULL"))
        other = f"(SELECT {self.first_key} AS j, i32 FROM t WHERE i8 % 8 = 0) o"
        joined = f"({self.grouped()}) g {kind} JOIN {other} ON k0 = j"
        return Query(f"SELECT /*+ {hint}(g) */ g.*, o.i32 FROM {joined}", self.aggregates())

    def join_of_two_aggregates(self):
        other = f"SELECT {self.first_key} AS j, count(i8) AS n FROM t GROUP BY 1"
        joined = f"({self.grouped()}) g LEFT JOIN ({other}) o ON k0 = j"
        return Query(f"SELECT /*+ MERGE(o) */ g.*, n FROM {joined}", self.aggregates())

    def aggregate_of_an_aggregate(self):
        inner = f"SELECT count(*) AS n, max(day) AS m FROM {self.source} GROUP BY {self.names}"
        return Query(f"SELECT n, count(*) AS groups, min(m) AS m FROM ({inner}) GROUP BY n")

    def subquery(self):
        condition = self.rng.choice(
            (
                "i8 IN (SELECT max(i8) FROM t GROUP BY i16)",
                "i32 >= (SELECT min(i32) FROM t u WHERE u.i8 = s.i8 AND flag)",
                "i16 < (SELECT max(i16) AS m FROM t GROUP BY i8 ORDER BY m DESC LIMIT 1)",
            )
        )
        return Query(self.grouped(f"{self.source} s WHERE {condition}"), self.aggregates())

    def cte_used_twice(self):
        uses = self.rng.choice(
            (
                "SELECT * FROM g UNION ALL SELECT * FROM g WHERE n > 1",
                "SELECT /*+ MERGE(b) */ a.*, b.n AS m FROM g a JOIN g b"
                f" ON {' AND '.join(f'a.{key} <=> b.{key}' for key in self.names.split(', '))}",
            )
        )
        sql = f"WITH g AS ({self.grouped(more=', count(*) AS n')}) {uses}"
        return Query(sql, self.aggregates())

    def window_above(self):
        rank = ", rank() OVER (PARTITION BY k0 ORDER BY count(*)) AS x"
        return Query(self.grouped(more=rank), self.aggregates())

    def cached(self):
        return Query(self.grouped(), self.aggregates(), cached=True)

    def left_to_spark(self):
        columns = "count(*) AS n, sum(d7) AS s, max(name) AS m"
        sql = self.rng.choice(
            (
                f"SELECT {columns} FROM t",
                f"SELECT {columns} FROM {self.source} GROUP BY array(k0)",
                f"SELECT {columns}, bit_xor(i64) AS x FROM {self.source} GROUP BY k0",
                f"SELECT {columns} FROM (SELECT /*+ REPARTITION(2, i8) */ * FROM t) GROUP BY i8",
            )
        )
        return Query(sql, by=("Spark",))

    SHAPES = (
        *(plain, overflow, distinct, join_below, rollup, order_by, join_above, select_distinct),
        *(cached, having, subquery, cte_used_twice, several_distinct, many_aggregates),
        *(join_of_two_aggregates, aggregate_of_an_aggregate, expressions_of_aggregates),
        *(count_distinct_without_keys, window_above, left_to_spark),
    )


def generate(seed):
    """Any run of as many seeds as there are shapes has each shape."""
    generator = Generator(seed)
    shapes = Generator.SHAPES
    query, rng = shapes[seed % len(shapes)](generator), generator.rng
    query.settings = {
        "spark.sql.ansi.enabled": generator.ansi,
        "spark.sql.adaptive.enabled": rng.random() < 0.6,
        "spark.sql.codegen.wholeStage": rng.random() < 0.7,
        "spark.sql.shuffle.partitions": rng.choice((1, 2, 5)),
    }
    if rng.random() < 0.2:
        query.settings["spark.ask.layout"] = "imaginary"
    return query
