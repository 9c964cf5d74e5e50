package io.libask.spark;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.DataType;

/**
 * Rows of key columns and then a long. Each key column but the last begins with its size plus one,
 * or 0 for null; an escape and four bytes stand for a large one. The last has no size, so that a
 * lone key is as short as it can be: its null is an escape, and a value that begins with one gets
 * another.
 */
record RowCodec(DataType[] types, ColumnKind[] kinds) implements Codec<InternalRow, InternalRow> {
  private static final int ESCAPE = 0xFF;

  /** From the result's columns. Null if a key's type has no kind. */
  static RowCodec of(List<Attribute> result) {
    DataType[] types = result.stream().map(Attribute::dataType).toArray(DataType[] ::new);
    ColumnKind[] kinds = Arrays.stream(types).map(ColumnKind::of).toArray(ColumnKind[] ::new);
    return Arrays.asList(kinds).contains(null) ? null : new RowCodec(types, kinds);
  }

  /** A lone number fits a pair of slots, so that all slots may be pairs. Null for other keys. */
  String layout() {
    boolean isLoneNumber = kinds.length == 2 && kinds[0] != ColumnKind.DECIMAL &&
                           kinds[0] != ColumnKind.STRING && kinds[0] != ColumnKind.BINARY;
    return isLoneNumber ? "0/16/0" : null;
  }

  @Override
  public boolean encode(InternalRow row, Tuples out) {
    int value = kinds.length - 1, last = value - 1;
    for (int column = 0; column < last; column++) {
      encodeWithSize(row, column, out);
    }
    int start = out.size;
    if (row.isNullAt(last)) {
      out.put(ESCAPE);
    } else {
      kinds[last].encode(row, last, types[last], out);
      if (out.size > start && out.bytes[start] == (byte)ESCAPE) {
        out.insert(start, 1);
      }
    }
    if (row.isNullAt(value)) {
      return false;
    }
    out.value = row.getLong(value);
    return true;
  }

  private void encodeWithSize(InternalRow row, int column, Tuples out) {
    int at = out.size;
    out.put(0);
    if (row.isNullAt(column)) {
      return;
    }
    kinds[column].encode(row, column, types[column], out);
    int sizePlusOne = out.size - at;
    out.bytes[at] = (byte)Math.min(sizePlusOne, ESCAPE);
    if (sizePlusOne >= ESCAPE) {
      out.insert(at + 1, Integer.BYTES);
      ByteBuffer.wrap(out.bytes).putInt(at + 1, sizePlusOne);
    }
  }

  @Override
  public InternalRow decode(byte[] bytes, int from, int to, Long total) {
    Object[] fields = new Object[kinds.length];
    int value = kinds.length - 1, last = value - 1, at = from;
    for (int column = 0; column < last; column++) {
      int sizePlusOne = bytes[at++] & 0xFF;
      if (sizePlusOne == ESCAPE) {
        sizePlusOne = ByteBuffer.wrap(bytes).getInt(at);
        at += Integer.BYTES;
      }
      if (sizePlusOne > 0) {
        fields[column] = kinds[column].decode(bytes, at, at + sizePlusOne - 1, types[column]);
        at += sizePlusOne - 1;
      }
    }
    boolean isEscaped = at < to && bytes[at] == (byte)ESCAPE;
    if (!isEscaped || to > at + 1) {
      fields[last] = kinds[last].decode(bytes, isEscaped ? at + 1 : at, to, types[last]);
    }
    fields[value] = total == null ? null : kinds[value].box(total);
    return new GenericInternalRow(fields);
  }

  @Override
  public String show(byte[] key) {
    Object[] fields = ((GenericInternalRow)decode(key, 0, key.length, null)).values();
    return Arrays.deepToString(Arrays.copyOf(fields, fields.length - 1));
  }
}
