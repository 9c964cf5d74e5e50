package io.libask;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.Objects;

/**
 * Tuples in columns, in direct buffers. Key i is the bytes from offset i to offset i + 1, as in
 * Arrow. A batch is for one thread at a time; two at once get wrong tuples or an exception.
 */
public final class Batch {
  public static final int MAX_KEY_SIZE = 65_535;
  private static final int MOST_TUPLES = Integer.MAX_VALUE / Long.BYTES;

  final ByteBuffer keys;
  final IntBuffer offsets;
  final LongBuffer values;
  private int count;

  /** Has room for 4,096 tuples, with 128 KiB of keys. */
  public Batch() {
    this(4096, 128 << 10);
  }

  /** It always has room for one key of any size. */
  public Batch(int tuples, int keyBytes) {
    if (tuples < 1 || tuples > MOST_TUPLES) {
      throw new IllegalArgumentException("a batch holds 1 to " + MOST_TUPLES + " tuples, not " +
                                         tuples);
    }
    keys = allocate(Math.max(keyBytes, MAX_KEY_SIZE));
    offsets = allocate(Integer.BYTES * (tuples + 1)).asIntBuffer();
    values = allocate(Long.BYTES * tuples).asLongBuffer();
  }

  private static ByteBuffer allocate(int size) {
    return ByteBuffer.allocateDirect(size).order(ByteOrder.nativeOrder());
  }

  /** Returns false, and adds nothing, if it is full. */
  public boolean add(byte[] key, long value) {
    if (key.length > MAX_KEY_SIZE) {
      throw new IllegalArgumentException("a key has " + key.length + " bytes, and the most is " +
                                         MAX_KEY_SIZE);
    }
    int start = offsets.get(count);
    if (count == values.capacity() || key.length > keys.capacity() - start) {
      return false;
    }
    keys.put(start, key);
    values.put(count, value);
    offsets.put(++count, start + key.length);
    return true;
  }

  public int count() {
    return count;
  }

  public byte[] key(int index) {
    int start = offsets.get(Objects.checkIndex(index, count));
    byte[] key = new byte[offsets.get(index + 1) - start];
    keys.get(start, key);
    return key;
  }

  public long value(int index) {
    return values.get(Objects.checkIndex(index, count));
  }

  public void clear() {
    count = 0;
    offsets.put(0, 0);
  }

  /** These three are views of the whole columns, for filling or reading them in bulk. */
  public ByteBuffer keys() {
    return keys.duplicate().order(ByteOrder.nativeOrder());
  }

  public IntBuffer offsets() {
    return offsets.duplicate();
  }

  public LongBuffer values() {
    return values.duplicate();
  }

  /** After the columns have been filled in bulk. */
  public void setCount(int count) {
    this.count = Objects.checkIndex(count, values.capacity() + 1);
  }
}
