package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Arrays;
import scala.Tuple2;

/**
 * The pairs of an RDD. A string is UTF-8 of each of its chars alone, so that unpaired surrogates
 * stay apart. Any other key begins with a byte that no string does.
 */
record PairCodec<K, V>(boolean counts) implements Codec<Tuple2<K, V>, Tuple2<K, Long>> {
  private static final byte NULL = (byte)0xFC, INTEGER = (byte)0xFD, LONG = (byte)0xFE,
                            BYTES = (byte)0xFF;

  @Override
  public boolean encode(Tuple2<K, V> pair, Tuples out) {
    putKey(pair._1(), out);
    if (counts) {
      out.value = 1;
    } else if (pair._2() instanceof Long value) {
      out.value = value;
    } else {
      throw new IllegalArgumentException("the value of key " + pair._1() + " is " +
                                         typeOf(pair._2()) + ", and not a long");
    }
    return true;
  }

  private static String typeOf(Object value) {
    return value == null ? "null" : "a " + value.getClass().getName();
  }

  static void putKey(Object key, Tuples out) {
    if (key instanceof String text) {
      putText(text, out);
    } else if (key instanceof Long number) {
      out.put(LONG);
      out.putNumber(number);
    } else if (key instanceof Integer number) {
      out.put(INTEGER);
      out.putNumber(number);
    } else if (key instanceof byte[] bytes) {
      out.put(BYTES);
      out.put(bytes);
    } else if (key == null) {
      out.put(NULL);
    } else {
      throw new IllegalArgumentException("a key is " + typeOf(key) +
                                         ": libask takes String, Long, Integer and byte[]");
    }
  }

  private static void putText(String text, Tuples out) {
    if (out.putIfAscii(text)) {
      return;
    }
    int length = text.length(), at = out.size;
    byte[] bytes = out.reserve(Math.multiplyExact(3, length));
    for (int i = 0; i < length; i++) {
      char unit = text.charAt(i);
      if (unit < 0x80) {
        bytes[at++] = (byte)unit;
        continue;
      }
      if (unit < 0x800) {
        bytes[at++] = (byte)(0xC0 | unit >> 6);
      } else {
        bytes[at++] = (byte)(0xE0 | unit >> 12);
        bytes[at++] = (byte)(0x80 | unit >> 6 & 0x3F);
      }
      bytes[at++] = (byte)(0x80 | unit & 0x3F);
    }
    out.size = at;
  }

  private static String textIn(byte[] bytes, int from, int to) {
    int at = from;
    while (at < to && bytes[at] >= 0) {
      at++;
    }
    String ascii = new String(bytes, from, at - from, ISO_8859_1);
    if (at == to) {
      return ascii;
    }
    StringBuilder text = new StringBuilder(ascii);
    while (at < to) {
      int unit = bytes[at++], more = unit >= 0 ? 0 : unit < (byte)0xE0 ? 1 : 2;
      for (unit &= more == 0 ? 0x7F : 0x3F >> more; more > 0; more--) {
        unit = unit << 6 | bytes[at++] & 0x3F;
      }
      text.append((char)unit);
    }
    return text.toString();
  }

  private static Object keyIn(byte[] bytes, int from, int to) {
    byte kind = from == to ? 0 : bytes[from];
    if (kind == LONG) {
      return Tuples.numberIn(bytes, from + 1, to);
    } else if (kind == INTEGER) {
      return (int)Tuples.numberIn(bytes, from + 1, to);
    } else if (kind == BYTES) {
      return Arrays.copyOfRange(bytes, from + 1, to);
    }
    return kind == NULL ? null : textIn(bytes, from, to);
  }

  @Override
  @SuppressWarnings("unchecked")
  public Tuple2<K, Long> decode(byte[] bytes, int from, int to, Long total) {
    return new Tuple2<>((K)keyIn(bytes, from, to), total);
  }

  @Override
  public String show(byte[] bytes) {
    Object key = keyIn(bytes, 0, bytes.length);
    return key instanceof byte[] array ? Arrays.toString(array) : String.valueOf(key);
  }
}
