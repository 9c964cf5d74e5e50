package io.libask.spark;

import static org.apache.spark.unsafe.Platform.BYTE_ARRAY_OFFSET;

import io.libask.Task;
import io.libask.spark.Query.Kind;
import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.Consumer;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * A map task's rows, gathered off the heap in the form that libask reads. Each column must get one
 * value before the row ends. It is public only for the code that Spark generates.
 */
public final class Columns implements AutoCloseable {
  /** For the native call, of each column: its kind, values, offsets and validity. */
  static final int PARTS = 4;
  private static final int ROWS = 2048, PIECE = 16, USUAL_BYTES = 64 << 10, MOST_BYTES = 1 << 20;
  /**
   * A column's values or offsets, and then its validity, which keeps columns apart in the cache.
   */
  private static final long VALIDITY = 16 * ROWS, STRIDE = VALIDITY + ROWS / 8 + 64;
  private static final long HIGH_BITS = 0x8080808080808080L;
  private static final ThreadLocal<Columns> CURRENT = new ThreadLocal<>();

  private final Kind[] kinds;
  private final Consumer<Columns> sink;
  private final long base;
  private final long[] strings, parts;
  private final int[] room;
  private final boolean[] hasNulls;
  private int count, limit = ROWS;

  /** The sink is given each full batch. */
  Columns(Query query, Consumer<Columns> sink) {
    this.sink = sink;
    kinds = query.columns().toArray(Kind[] ::new);
    strings = new long[kinds.length];
    parts = new long[PARTS * kinds.length];
    room = new int[kinds.length];
    hasNulls = new boolean[kinds.length];
    base = Platform.allocateMemory(STRIDE * kinds.length);
    for (int column = 0; column < kinds.length; column++) {
      Platform.putInt(null, at(column, 0), 0);
      Platform.setMemory(at(column, VALIDITY), (byte)-1, ROWS / 8);
    }
    CURRENT.set(this);
  }

  /** Those of this thread's map task. */
  public static Columns current() {
    return CURRENT.get();
  }

  private long at(int column, long offset) {
    return base + column * STRIDE + offset;
  }

  private int offset(int column, int row) {
    return Platform.getInt(null, at(column, 4L * row));
  }

  public void putNull(int column) {
    long address = at(column, VALIDITY + (count >> 3));
    Platform.putByte(null, address, (byte)(Platform.getByte(null, address) & ~(1 << (count & 7))));
    hasNulls[column] = true;
    if (kinds[column] == Kind.BYTES) {
      reserve(column, 0);
    }
  }

  public void put(int column, boolean value) {
    put(column, value ? 1L : 0L);
  }

  public void put(int column, long value) {
    Platform.putLong(null, at(column, 8L * count), value);
  }

  public void put(int column, double value) {
    Platform.putDouble(null, at(column, 8L * count), value);
  }

  /** As a count of the units of `scale`. */
  public void putDecimal(int column, Decimal value, int scale) {
    if (kinds[column] == Kind.LONG && value.scale() == scale) {
      put(column, value.toUnscaledLong());
    } else {
      put(column, value.toJavaBigDecimal().setScale(scale, RoundingMode.HALF_UP).unscaledValue());
    }
  }

  private void put(int column, BigInteger units) {
    if (kinds[column] == Kind.LONG) {
      put(column, units.longValue());
      return;
    }
    long low = units.longValue();
    Platform.putLong(null, at(column, 16L * count), low);
    Platform.putLong(null, at(column, 16L * count + 8),
                     units.bitLength() < Long.SIZE ? low >> 63 : units.shiftRight(64).longValue());
  }

  public void put(int column, UTF8String text) {
    put(column, text.getBaseObject(), text.getBaseOffset(), text.numBytes());
  }

  public void put(int column, byte[] bytes) {
    put(column, bytes, BYTE_ARRAY_OFFSET, bytes.length);
  }

  /** Most strings are short, and a branch on their size would cost more than the whole move. */
  void put(int column, Object from, long start, int size) {
    long to = reserve(column, size);
    if (size <= PIECE && from instanceof byte[] array &&
        start + PIECE <= (long)BYTE_ARRAY_OFFSET + array.length) {
      Platform.putLong(null, to, Platform.getLong(array, start));
      Platform.putLong(null, to + 8, Platform.getLong(array, start + 8));
    } else {
      Platform.copyMemory(from, start, null, to, size);
    }
  }

  /** Returns false, and puts nothing, unless it is quick to see that the bytes are ASCII. */
  boolean putIfAscii(int column, byte[] bytes) {
    int size = bytes.length;
    if (size == 0 || size > PIECE || BYTE_ARRAY_OFFSET % 8 != 0) {
      return false;
    }
    // An object's size is a multiple of 8, so these stay within the array's. Its end is not zeroed.
    int second = size - 1 & 8;
    long head = Platform.getLong(bytes, BYTE_ARRAY_OFFSET);
    long tail = Platform.getLong(bytes, BYTE_ARRAY_OFFSET + second);
    if (((head & -(second >> 3) | tail << -8 * size) & HIGH_BITS) != 0) {
      return false;
    }
    long to = reserve(column, size);
    Platform.putLong(null, to, head);
    Platform.putLong(null, to + second, tail);
    return true;
  }

  /** Returns the address of the row's string, which has room for a whole piece at least. */
  private long reserve(int column, int size) {
    int used = offset(column, count);
    if (size >= room[column] - used) {
      grow(column, used, Math.addExact(used, size));
    }
    if (used + size > MOST_BYTES) {
      limit = 0; // Long strings make a short batch.
    }
    Platform.putInt(null, at(column, 4L * count + 4), used + size);
    return strings[column] + used;
  }

  private void grow(int column, int used, int needed) {
    room[column] = Math.addExact(needed, USUAL_BYTES);
    long grown = Platform.allocateMemory((long)room[column] + PIECE);
    Platform.copyMemory(null, strings[column], null, grown, used);
    Platform.freeMemory(strings[column]);
    strings[column] = grown;
  }

  public void endRow() {
    if (++count >= limit) {
      flush();
    }
  }

  void flush() {
    if (count > 0) {
      sink.accept(this);
    }
    for (int column = 0; column < kinds.length; column++) {
      if (hasNulls[column]) {
        Platform.setMemory(at(column, VALIDITY), (byte)-1, ROWS / 8);
      }
    }
    Arrays.fill(hasNulls, false);
    count = 0;
    limit = ROWS;
  }

  int count() {
    return count;
  }

  /** Null, a Double, a byte[], or for any integer a BigDecimal. */
  Object get(int column, int row) {
    if ((Platform.getByte(null, at(column, VALIDITY + (row >> 3))) >> (row & 7) & 1) == 0) {
      return null;
    } else if (kinds[column] == Kind.LONG) {
      return BigDecimal.valueOf(Platform.getLong(null, at(column, 8L * row)));
    } else if (kinds[column] == Kind.DOUBLE) {
      return Platform.getDouble(null, at(column, 8L * row));
    } else if (kinds[column] == Kind.WIDE) {
      return new BigDecimal(Totals.integer(Platform.getLong(null, at(column, 16L * row)),
                                           Platform.getLong(null, at(column, 16L * row + 8))));
    }
    return bytesAt(strings[column] + offset(column, row),
                   offset(column, row + 1) - offset(column, row));
  }

  void save(DataOutput out) throws IOException {
    out.writeInt(count);
    for (int column = 0; column < kinds.length; column++) {
      out.writeBoolean(hasNulls[column]);
      out.write(bytesAt(at(column, VALIDITY), ROWS / 8));
      out.write(bytesAt(at(column, 0), sizeOf(column)));
      out.write(bytesAt(strings[column], kinds[column] == Kind.BYTES ? offset(column, count) : 0));
    }
  }

  void load(DataInput in) throws IOException {
    count = Objects.checkIndex(in.readInt(), ROWS + 1);
    for (int column = 0; column < kinds.length; column++) {
      hasNulls[column] = in.readBoolean();
      read(in, at(column, VALIDITY), ROWS / 8);
      read(in, at(column, 0), sizeOf(column));
      if (kinds[column] == Kind.BYTES) {
        if (offset(column, count) >= room[column]) {
          grow(column, 0, offset(column, count));
        }
        read(in, strings[column], offset(column, count));
      }
    }
  }

  /** Of its values or offsets. */
  private int sizeOf(int column) {
    return kinds[column] == Kind.BYTES ? 4 * count + 4
                                       : (kinds[column] == Kind.WIDE ? 16 : 8) * count;
  }

  private static byte[] bytesAt(long address, int size) {
    byte[] bytes = new byte[size];
    Platform.copyMemory(null, address, bytes, BYTE_ARRAY_OFFSET, size);
    return bytes;
  }

  private static void read(DataInput in, long address, int size) throws IOException {
    byte[] bytes = new byte[size];
    in.readFully(bytes);
    Platform.copyMemory(bytes, BYTE_ARRAY_OFFSET, null, address, size);
  }

  void pushTo(Task sender) {
    for (int column = 0, part = 0; column < kinds.length; column++) {
      boolean hasStrings = kinds[column] == Kind.BYTES;
      parts[part++] = kinds[column].ordinal();
      parts[part++] = hasStrings ? strings[column] : at(column, 0);
      parts[part++] = hasStrings ? at(column, 0) : 0;
      parts[part++] = hasNulls[column] ? at(column, VALIDITY) : 0;
    }
    sender.call(handle -> push(handle, parts, count));
  }

  private static native int push(long handle, long[] parts, int count);

  @Override
  public void close() {
    CURRENT.remove();
    Arrays.stream(strings).forEach(Platform::freeMemory);
    Platform.freeMemory(base);
  }
}
