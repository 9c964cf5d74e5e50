package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;
import org.apache.spark.unsafe.Platform;

/**
 * The key of an RDD's pair, as the first `size` of some bytes. A string is UTF-8 of each of its
 * chars alone, so that unpaired surrogates stay apart. Any other key begins with a byte that no
 * string does. None begins with 0xFF, which libask would escape, and so give another partition.
 */
final class PairKey {
  private static final byte NULL = (byte)0xF8, INTEGER = (byte)0xF9, LONG = (byte)0xFA,
                            BYTES = (byte)0xFB;
  private static final VarHandle LONGS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
  private static final VarHandle STRING_CODER = findInString("coder", byte.class),
                                 STRING_BYTES = findInString("value", byte[].class);
  private static final byte LATIN_1 = 0;

  byte[] bytes = new byte[64];
  int size;

  /** Spark's launcher opens java.lang. Null in a JVM that has not, or whose strings differ. */
  private static VarHandle findInString(String name, Class<?> type) {
    try {
      return MethodHandles.privateLookupIn(String.class, MethodHandles.lookup())
          .findVarHandle(String.class, name, type);
    } catch (ReflectiveOperationException | SecurityException closed) {
      return null;
    }
  }

  /** Puts it into the first column. A loop over a word's chars takes twice as long as its array. */
  void put(Object key, Columns out) {
    if (key instanceof String text && STRING_CODER != null && STRING_BYTES != null &&
        (byte)STRING_CODER.get(text) == LATIN_1 &&
        out.putIfAscii(0, (byte[])STRING_BYTES.get(text))) {
      return;
    }
    set(key);
    out.put(0, bytes, Platform.BYTE_ARRAY_OFFSET, size);
  }

  void set(Object key) {
    if (key instanceof String text) {
      setText(text);
    } else if (key instanceof Long number) {
      setNumber(LONG, number);
    } else if (key instanceof Integer number) {
      setNumber(INTEGER, number);
    } else if (key instanceof byte[] array) {
      reserve(size = Math.addExact(array.length, 1))[0] = BYTES;
      System.arraycopy(array, 0, bytes, 1, array.length);
    } else if (key == null) {
      reserve(size = 1)[0] = NULL;
    } else {
      throw new IllegalArgumentException("a key is a " + key.getClass().getName() +
                                         ": libask takes String, Long, Integer and byte[]");
    }
  }

  private byte[] reserve(int needed) {
    return bytes = needed > bytes.length ? new byte[needed] : bytes;
  }

  /** In as few bytes as it needs, since short keys take fewer of the switch's cells. */
  private void setNumber(byte kind, long number) {
    long bits = number << 1 ^ number >> 63;
    reserve(1 + Long.BYTES)[0] = kind;
    LONGS.set(bytes, 1, bits);
    size = 1 + Long.BYTES - (Long.numberOfLeadingZeros(bits) >> 3);
  }

  private void setText(String text) {
    byte[] out = reserve(Math.multiplyExact(3, text.length()));
    int at = 0;
    for (int i = 0; i < text.length(); i++) {
      char unit = text.charAt(i);
      if (unit < 0x80) {
        out[at++] = (byte)unit;
        continue;
      }
      if (unit < 0x800) {
        out[at++] = (byte)(0xC0 | unit >> 6);
      } else {
        out[at++] = (byte)(0xE0 | unit >> 12);
        out[at++] = (byte)(0x80 | unit >> 6 & 0x3F);
      }
      out[at++] = (byte)(0x80 | unit & 0x3F);
    }
    size = at;
  }

  static Object decode(byte[] bytes) {
    switch (bytes.length == 0 ? 0 : bytes[0]) {
    case LONG:
      return numberIn(bytes);
    case INTEGER:
      return (int)numberIn(bytes);
    case BYTES:
      return Arrays.copyOfRange(bytes, 1, bytes.length);
    case NULL:
      return null;
    default:
      return textIn(bytes);
    }
  }

  private static long numberIn(byte[] bytes) {
    long bits = 0;
    for (int at = bytes.length - 1; at > 0; at--) {
      bits = bits << 8 | bytes[at] & 0xFF;
    }
    return bits >>> 1 ^ -(bits & 1);
  }

  private static String textIn(byte[] bytes) {
    int at = 0;
    while (at < bytes.length && bytes[at] >= 0) {
      at++;
    }
    String ascii = new String(bytes, 0, at, ISO_8859_1);
    if (at == bytes.length) {
      return ascii;
    }
    StringBuilder text = new StringBuilder(ascii);
    while (at < bytes.length) {
      int unit = bytes[at++], more = unit >= 0 ? 0 : unit < (byte)0xE0 ? 1 : 2;
      for (unit &= more == 0 ? 0x7F : 0x3F >> more; more > 0; more--) {
        unit = unit << 6 | bytes[at++] & 0x3F;
      }
      text.append((char)unit);
    }
    return text.toString();
  }
}
