package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.math.BigDecimal;
import java.math.BigInteger;

/** A table's key as libask encodes it (src/core/columns/key_codec.h), with a char for each byte. */
final class KeyBytes {
  private static final char LONG_BYTES = 0xFE, NULL = 0xFF;
  private static final int LONGEST = 0xFFFF;

  private KeyBytes() {}

  static String of(Object[] values, int keys) {
    StringBuilder out = new StringBuilder();
    for (int i = 0; i < keys; i++) {
      if (values[i] == null) {
        out.append(NULL);
      } else if (values[i] instanceof byte[] bytes) {
        putBytes(out, bytes, keys == 1);
      } else if (values[i] instanceof Double number) {
        long bits = Double.doubleToLongBits(number);
        putInteger(out, BigInteger.valueOf(bits < 0 ? bits ^ Long.MAX_VALUE : bits));
      } else {
        putInteger(out, ((BigDecimal)values[i]).toBigInteger());
      }
    }
    return out.toString();
  }

  private static void putBytes(StringBuilder out, byte[] bytes, boolean isAlone) {
    if (isAlone) {
      out.append(bytes.length > 0 && bytes[0] == (byte)NULL ? String.valueOf(NULL) : "");
    } else if (bytes.length < LONG_BYTES) {
      out.append((char)bytes.length);
    } else {
      // libask takes no key this long, so any size that tells the fields apart will do for it.
      int size = Math.min(bytes.length, LONGEST);
      out.append(LONG_BYTES).append((char)(size & 0xFF)).append((char)(size >> 8));
      out.append(size == LONGEST ? bytes.length + ":" : "");
    }
    out.append(new String(bytes, ISO_8859_1));
  }

  private static void putInteger(StringBuilder out, BigInteger integer) {
    BigInteger zigzag = integer.signum() < 0 ? integer.shiftLeft(1).not() : integer.shiftLeft(1);
    int size = (zigzag.bitLength() + 7) / 8;
    byte[] bigEndian = zigzag.toByteArray();
    out.append((char)size);
    for (int i = 1; i <= size; i++) {
      out.append((char)(bigEndian[bigEndian.length - i] & 0xFF));
    }
  }
}
