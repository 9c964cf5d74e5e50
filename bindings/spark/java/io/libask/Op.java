package io.libask;

import java.util.Locale;

/** What a key's values come to. */
public enum Op {
  SUM,
  COUNT,
  MIN,
  MAX;

  /** From "sum", "count", "min" or "max", in either case. */
  public static Op named(String name) {
    for (Op op : values()) {
      if (op.name().equalsIgnoreCase(name)) {
        return op;
      }
    }
    throw new IllegalArgumentException("no operator \"" + name + "\": use sum, count, min or max");
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
