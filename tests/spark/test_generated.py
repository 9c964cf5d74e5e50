"""Generated queries, with and without the extension. `--seeds 0:2000` runs more of them."""

import queries
import tables
from driver import Failure, aggregators, outcome, plan, unordered

# Coprime to the number of shapes, so that each shape meets each kind of table in time.
QUERIES_PER_TABLE = 7


def comparable(query, columns, rows, convert):
    if isinstance(rows, Failure):
        return rows
    aggregates = {f"a{i}": aggregate for i, aggregate in enumerate(query.aggregates)}
    rows = [
        tuple(
            convert(aggregates[name], text) if name in aggregates else text
            for name, text in zip(columns, row, strict=True)
        )
        for row in rows
    ]
    return rows if query.ordered else unordered(rows)


def planned_schema(frame):
    """Unlike `frame.schema`, this comes from the operators that were chosen."""
    return frame._jdf.queryExecution().executedPlan().schema().toDDL()


def test_the_outcome_is_sparks(cluster, seed):
    query = queries.generate(seed)
    print(query.sql(), query.settings, sep="\n")
    tables.load(cluster, seed // QUERIES_PER_TABLE)
    cluster.set(query.settings)
    ours, plain = (session.sql(query.sql()) for session in cluster.sessions)
    if query.cached:
        ours.cache()

    assert aggregators(ours) == set(query.by), plan(ours)
    assert aggregators(plain) == {"Spark"}
    assert ours.schema == plain.schema
    assert planned_schema(ours) == planned_schema(plain)

    reference = outcome(cluster.plain.sql(query.sql(for_oracle=True)))
    assert query.may_fail or not isinstance(reference, Failure)
    expected = comparable(query, ours.columns, reference, queries.Aggregate.expected)
    for _ in range(1 + query.cached):
        assert comparable(query, ours.columns, outcome(ours), queries.Aggregate.actual) == expected

    # A fallback gives the right rows too, so only the log shows that libask computed them.
    if "spark.ask.layout" not in query.settings and not query.may_pass_38_digits:
        assert cluster.warnings() == [] or isinstance(expected, Failure)
