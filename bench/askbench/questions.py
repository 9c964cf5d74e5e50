"""The questions of the H2O group-by benchmark that need no median, correlation or window."""

from dataclasses import dataclass

COLUMNS = {
    **dict.fromkeys(["id1", "id2", "id3"], "VARCHAR"),
    **dict.fromkeys(["id4", "id5", "id6", "v1", "v2"], "INTEGER"),
    "v3": "DOUBLE",
}


@dataclass(frozen=True)
class Question:
    keys: list[str]
    aggregates: list[str]
    subtracts: bool = False  # The second aggregate from the first.

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Each aggregate's function and column."""
        return [each.partition(":")[::2] for each in self.aggregates]

    def sql(self, source: str, *, subtracts: bool) -> str:
        calls = [f"{function}({column or '*'})" for function, column in self.parts]
        keys, between = ", ".join(self.keys), " - " if subtracts and self.subtracts else ", "
        return f"select {keys}, {between.join(calls)} from {source} group by {keys}"


QUESTIONS = {
    "q1": Question(["id1"], ["sum:v1"]),
    "q2": Question(["id1", "id2"], ["sum:v1"]),
    "q3": Question(["id3"], ["sum:v1", "mean:v3"]),
    "q4": Question(["id4"], ["mean:v1", "mean:v2", "mean:v3"]),
    "q5": Question(["id6"], ["sum:v1", "sum:v2", "sum:v3"]),
    "q7": Question(["id3"], ["max:v1", "min:v2"], subtracts=True),
    "q10": Question(["id1", "id2", "id3", "id4", "id5", "id6"], ["sum:v3", "count"]),
}
