"""The tables that Spark reads, and what it is asked about them."""

from dataclasses import dataclass
from pathlib import Path

from .questions import COLUMNS, QUESTIONS
from .spark import CORES, THEIRS, Spark
from .tables import h2o_csv

MAPS, MANY_MAPS = 200, 2000

_CUSTOMERS = 1_100_000  # So that more than 2^20 of them occur.
_CITIES = 1100


def _draw(seed: int, count: int) -> str:
    return f"pmod(xxhash64(id, {seed}), {count})"


_SALES_COLUMNS = {
    "customer": f"conv(xxhash64({_draw(1, _CUSTOMERS)}), 10, 36)",
    "product": f"xxhash64({_draw(2, 1 << 22)})",
    "city": f"concat('city ', {_draw(3, _CITIES)})",
    "store": f"int({_draw(4, 100)})",
    "day": f"date_add(date'2020-01-01', int({_draw(5, 1000)}))",
    "quantity": f"int(1 + {_draw(6, 100)})",
    "price": f"cast({_draw(7, 100_000)} / 100 as decimal(12, 2))",
    "weight": f"{_draw(8, 100_000_000)} / 1e6",
}


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    files: int  # Each is one map task.

    def _select(self, spark: Spark) -> str:
        rows = f"range(0, {self.rows}, 1, {self.files})"
        if self.name == "cities":
            return f"select concat('city ', id) as city, int(id % 20) as region from {rows}"
        if self.name == "sales":
            columns = ", ".join(f"{value} as {name}" for name, value in _SALES_COLUMNS.items())
            return f"select {columns} from {rows}"
        schema = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
        spark.execute(
            f"create or replace temp view text ({schema.replace('VARCHAR', 'STRING')}) "
            f"using csv options (path '{h2o_csv(spark.lab)}', header true)"
        )
        return f"select /*+ repartition({self.files}) */ * from text"

    def open(self, spark: Spark, *, sample: bool = False) -> None:
        """As a view of its name. A sample is every tenth file."""

        def make(path: Path) -> None:
            statement = f"insert overwrite directory '{path}' using parquet {self._select(spark)}"
            spark.run(THEIRS, "execute", statement)

        path = spark.lab.inputs.parquet(f"{self.name}-{self.rows}-{self.files}", make)
        files = "part-????0-*" if sample else "part-*"
        spark.execute(
            f"create or replace temp view {self.name} "
            f"using parquet options (path '{path}', pathGlobFilter '{files}')"
        )


SALES = Table("sales", 1 << 23, MAPS)
SCATTERED_SALES = Table("sales", SALES.rows, MANY_MAPS)
_WHOLE_SALES = Table("sales", SALES.rows, CORES)
_TINY_SALES = Table("sales", 1000, 1)
_CITY_TABLE = Table("cities", _CITIES, 1)
_H2O = Table("h2o", 10_000_000, MAPS)


@dataclass(frozen=True)
class Query:
    sql: str
    tables: tuple[Table, ...] = (SALES,)
    method: str = "query"  # Of Jobs.java.
    call: str | None = None  # What `Ask.aggregate` gets, if libask does not run the SQL.


def _report(key: str) -> str:
    return f"select {key}, sum(price), avg(weight), max(day) from sales group by {key}"


def _small(sql: str, *tables: Table) -> Query:
    return Query(sql, tables or (SALES,), "collect")


REPORT = Query(_report("customer"))
SUM = Query("select customer, sum(quantity) from sales group by customer")
SUM_BYTES_PER_KEY = 13 + 8

MANY_KEYS = {
    "spark-sql-report": REPORT,
    "spark-sql-decimals": Query("select product, sum(price), count(*) from sales group by product"),
    "spark-sql-doubles": Query(
        "select city, day, sum(weight), max(weight) from sales group by city, day"
    ),
    "spark-sql-call": Query(SUM.sql, call="sales customer quantity"),
}

H2O = {
    f"spark-h2o-{name}": Query(question.sql("h2o", subtracts=True), (_H2O,))
    for name, question in QUESTIONS.items()
}

_DEVIATION = "select store, stddev(weight) from sales group by store"
_BY_CITY = "with totals as (select city, sum(price) as total from sales group by city)"
ANY = {
    "spark-any-few": _small(_report("store")),
    "spark-any-few-maps": _small(
        "select store, sum(quantity) from sales group by store", _WHOLE_SALES
    ),
    "spark-any-distinct": _small(
        "select store, count(distinct quantity) from sales group by store"
    ),
    "spark-any-rollup": _small(
        "select store, year(day), sum(price) from sales group by rollup(store, year(day))"
    ),
    "spark-any-join-below": _small(
        "select region, sum(price) from sales join cities using (city) group by region",
        SALES,
        _CITY_TABLE,
    ),
    "spark-any-join-above": _small(
        f"{_BY_CITY} select * from totals join cities using (city)", SALES, _CITY_TABLE
    ),
    "spark-any-twice": _small(
        f"{_BY_CITY} select * from totals where total > (select avg(total) from totals)"
    ),
    "spark-any-stddev": _small(_DEVIATION),
    "spark-any-no-keys": _small("select sum(price), avg(weight), max(day) from sales"),
    "spark-any-tiny": _small(_report("store"), _TINY_SALES),
    "spark-any-tiny-stddev": _small(_DEVIATION, _TINY_SALES),
}
