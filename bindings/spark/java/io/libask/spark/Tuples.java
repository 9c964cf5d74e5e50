package io.libask.spark;

import io.libask.AskException;
import io.libask.Batch;
import io.libask.Task;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * Tuples as a codec writes them. They gather in arrays, which the JIT fills faster than buffers.
 */
final class Tuples {
  private static final int MOST = 4096, USUAL_BYTES = 64 << 10;
  private static final VarHandle LONGS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle STRING_CODER = findStringCoder();
  private static final byte LATIN_1 = 0;
  private static final long HIGH_BITS = 0x8080808080808080L;

  /** The key being written is from `start()` to `size`. */
  byte[] bytes = new byte[2 * USUAL_BYTES];
  int size;
  long value;
  private final int[] offsets = new int[MOST + 1];
  private final long[] values = new long[MOST];
  private int count;
  private Batch batch;

  int start() {
    return offsets[count];
  }

  byte[] reserve(int more) {
    if (more > bytes.length - size) {
      bytes = Arrays.copyOf(bytes, Math.addExact(size, more));
    }
    return bytes;
  }

  void put(int oneByte) {
    reserve(1)[size++] = (byte)oneByte;
  }

  void put(byte[] more) {
    System.arraycopy(more, 0, reserve(more.length), size, more.length);
    size += more.length;
  }

  /** In as few bytes as it needs, since short keys take fewer of the switch's cells. */
  void putNumber(long number) {
    long bits = number << 1 ^ number >> 63;
    LONGS.set(reserve(Long.BYTES), size, bits);
    size += Long.BYTES - (Long.numberOfLeadingZeros(bits) >> 3);
  }

  /** Spark's launcher opens java.lang. Null in a JVM that has not, or whose strings differ. */
  private static VarHandle findStringCoder() {
    try {
      return MethodHandles.privateLookupIn(String.class, MethodHandles.lookup())
          .findVarHandle(String.class, "coder", byte.class);
    } catch (ReflectiveOperationException | SecurityException closed) {
      return null;
    }
  }

  /**
   * Returns false, and adds nothing, unless it is quick to see that the text is ASCII. A loop over
   * a word's chars takes over twice as long as this.
   */
  @SuppressWarnings("deprecation") // This getBytes cuts each char to a byte, and these are bytes.
  boolean putIfAscii(String text) {
    if (STRING_CODER == null || (byte)STRING_CODER.get(text) != LATIN_1) {
      return false;
    }
    int left = text.length(), at = size;
    byte[] to = reserve(Math.addExact(left, Long.BYTES));
    text.getBytes(0, left, to, at);
    long all = 0;
    for (; left >= Long.BYTES; left -= Long.BYTES, at += Long.BYTES) {
      all |= (long)LONGS.get(to, at);
    }
    all |= (long)LONGS.get(to, at) & (1L << Byte.SIZE * left) - 1;
    if ((all & HIGH_BITS) != 0) {
      return false;
    }
    size = at + left;
    return true;
  }

  static long numberIn(byte[] bytes, int from, int to) {
    long bits = 0;
    for (int at = to - 1; at >= from; at--) {
      bits = bits << 8 | bytes[at] & 0xFF;
    }
    return bits >>> 1 ^ -(bits & 1);
  }

  /** Opens a gap in the key being written. */
  void insert(int at, int gap) {
    System.arraycopy(reserve(gap), at, bytes, at + gap, size - at);
    size += gap;
  }

  /** Forgets the key being written. */
  void drop() {
    size = start();
  }

  /** Ends the tuple being written, and pushes when enough have gathered. */
  void add(Task task) {
    if (size - start() > Batch.MAX_KEY_SIZE) {
      throw new AskException(AskException.Status.USAGE, "a key has " + (size - start()) +
                                                            " bytes, and libask takes " +
                                                            Batch.MAX_KEY_SIZE);
    }
    values[count] = value;
    offsets[++count] = size;
    if (count == MOST || size >= USUAL_BYTES) {
      push(task);
    }
  }

  void push(Task task) {
    batch = batch != null ? batch : new Batch(MOST, USUAL_BYTES + Batch.MAX_KEY_SIZE);
    batch.keys().put(bytes, 0, size);
    batch.offsets().put(offsets, 0, count + 1);
    batch.values().put(values, 0, count);
    batch.setCount(count);
    task.push(batch);
    count = size = 0;
  }
}
