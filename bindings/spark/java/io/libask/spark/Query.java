package io.libask.spark;

import io.libask.TaskOptions;
import java.io.Serializable;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/**
 * What libask computes. The first columns are the keys, and the others come in the order in which
 * the terms first name them. A row of the result has the keys, and then the terms.
 */
record Query(List<Kind> columns, int keys, List<Term> terms) implements Serializable {
  /** Of keys, and of terms. */
  static final int MOST = 64;

  /** How a column is stored. Spark's dates and small decimals are longs too. */
  enum Kind {
    LONG,
    DOUBLE,
    /** An integer of 128 bits. In a row it takes two longs, the low one first. */
    WIDE,
    BYTES
  }

  enum Function {
    COUNT,
    SUM,
    MEAN,
    MIN,
    MAX;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  record Term(Function function, int column) implements Serializable {
    static final Term ROWS = new Term(Function.COUNT, -1);

    @Override
    public String toString() {
      return function + (column < 0 ? "" : ":c" + column);
    }
  }

  Kind kindOf(Term term) {
    Kind given = term.column() < 0 ? null : columns.get(term.column());
    switch (term.function()) {
    case COUNT:
      return Kind.LONG;
    case MEAN:
      return Kind.DOUBLE;
    case SUM:
      return given == Kind.LONG ? Kind.WIDE : given;
    default:
      return given;
    }
  }

  Kind resultKind(int index) {
    return index < keys ? columns.get(index) : kindOf(terms.get(index - keys));
  }

  int resultFields() {
    return IntStream.range(0, keys + terms.size())
        .map(i -> resultKind(i) == Kind.WIDE ? 2 : 1)
        .sum();
  }

  TaskOptions describeTo(TaskOptions options) {
    return options.keys(IntStream.range(0, keys).mapToObj(i -> "c" + i).toArray(String[] ::new))
        .aggregates(terms.stream().map(Term::toString).toArray(String[] ::new));
  }
}
