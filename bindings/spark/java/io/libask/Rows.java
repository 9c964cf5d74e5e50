package io.libask;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Rows of a table, in named columns. Adding a column copies it. While one thread adds, no other may
 * use the rows.
 */
public final class Rows {
  private final Map<String, Column> columns = new LinkedHashMap<>();
  private int count;

  /** Of a batch that was pulled. */
  static Rows of(byte[][] parts, int count) {
    Rows rows = new Rows();
    for (int at = 0; at < parts.length; at += Native.PARTS) {
      Column column =
          new Column(new String(parts[at + 1], UTF_8), parts[at + 2], parts[at + 3], parts[at + 4]);
      rows.add(new String(parts[at], UTF_8), column, count);
    }
    return rows;
  }

  byte[][] parts() {
    List<byte[]> parts = new ArrayList<>();
    columns.forEach((name, column) -> {
      parts.add(Column.utf8(name + '\0'));
      parts.add(Column.utf8(column.format() + '\0'));
      parts.add(column.values());
      parts.add(column.offsets());
      parts.add(column.validity());
    });
    return parts.toArray(byte[][] ::new);
  }

  private Rows add(String name, Column column, int length) {
    if (!columns.isEmpty() && length != count) {
      throw new IllegalArgumentException("column " + name + " has " + length +
                                         " rows, and the others " + count);
    } else if (name.indexOf(0) >= 0 || columns.putIfAbsent(name, column) != null) {
      throw new IllegalArgumentException("the name " + name + " is taken, or has a NUL in it");
    }
    count = length;
    return this;
  }

  public Rows add(String name, int[] values) {
    Column column = Column.blank("i", values.length, Integer.BYTES);
    Column.view(column.values()).asIntBuffer().put(values);
    return add(name, column, values.length);
  }

  public Rows add(String name, long[] values) {
    Column column = Column.blank("l", values.length, Long.BYTES);
    Column.view(column.values()).asLongBuffer().put(values);
    return add(name, column, values.length);
  }

  public Rows add(String name, double[] values) {
    Column column = Column.blank("g", values.length, Double.BYTES);
    Column.view(column.values()).asDoubleBuffer().put(values);
    return add(name, column, values.length);
  }

  /**
   * Takes nulls, and objects of one class: a boxed number or Boolean, BigDecimal, String, byte[],
   * UUID, LocalDate, LocalDateTime, Instant, LocalTime or Duration.
   */
  public Rows add(String name, Object[] values) {
    return add(name, Column.of(values), values.length);
  }

  public int count() {
    return count;
  }

  public List<String> names() {
    return List.copyOf(columns.keySet());
  }

  /** In a result, an integer is a Long and a float a Double. A null is null. */
  public Object get(String name, int row) {
    if (!columns.containsKey(name)) {
      throw new IllegalArgumentException("no column is named " + name + "; there are " + names());
    }
    return columns.get(name).get(Objects.checkIndex(row, count));
  }
}
