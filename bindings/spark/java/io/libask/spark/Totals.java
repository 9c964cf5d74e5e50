package io.libask.spark;

import java.math.BigDecimal;
import java.math.BigInteger;
import org.apache.spark.sql.catalyst.util.MathUtils;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.unsafe.types.UTF8String;

/** From the halves of a wide integer to Spark's types. It is public for Spark's generated code. */
public final class Totals {
  private Totals() {}

  static BigInteger integer(long low, long high) {
    // A low half that looks negative has borrowed from the high one.
    return fitsLong(low, high) ? BigInteger.valueOf(low)
                               : BigInteger.valueOf(high)
                                     .add(BigInteger.valueOf(low >>> 63))
                                     .shiftLeft(Long.SIZE)
                                     .add(BigInteger.valueOf(low));
  }

  public static boolean fitsLong(long low, long high) {
    return high == low >> 63;
  }

  /** Null if it has more digits. */
  public static Decimal decimal(long low, long high, int precision, int scale) {
    if (fitsLong(low, high)) {
      return new Decimal().setOrNull(low, precision, scale);
    }
    BigDecimal number = new BigDecimal(integer(low, high), scale);
    return number.precision() > precision ? null : Decimal.apply(number, precision, scale);
  }

  /** Throws the error of Spark's own sum. With no argument, Spark could take it for a constant. */
  public static long overflow(long low) {
    return MathUtils.addExact(low < 0 ? Long.MIN_VALUE : Long.MAX_VALUE, low | 1, null);
  }

  public static long overflowOf(UTF8String key, long low, long high) {
    throw new ArithmeticException("the sum of key " + key + " is " + integer(low, high) +
                                  ", which does not fit a long");
  }
}
