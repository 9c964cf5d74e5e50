package io.libask.spark;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DayTimeIntervalType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.YearMonthIntervalType;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/** How a column's values lie in a row. Values that SQL groups together get the same bytes. */
enum ColumnKind {
  BOOLEAN,
  BYTE,
  SHORT,
  INT,
  LONG,
  FLOAT,
  DOUBLE,
  DECIMAL,
  STRING,
  BINARY;

  /** Null if bytes cannot stand for its values, as with a collation or a nested type. */
  static ColumnKind of(DataType type) {
    if (type instanceof StringType string) {
      return string.supportsBinaryEquality() ? STRING : null;
    } else if (type instanceof DecimalType) {
      return DECIMAL;
    } else if (type instanceof YearMonthIntervalType) {
      return INT;
    } else if (type instanceof DayTimeIntervalType) {
      return LONG;
    }
    return switch (type.typeName()) {
      case "boolean" -> BOOLEAN;
      case "byte" -> BYTE;
      case "short" -> SHORT;
      case "integer", "date" -> INT;
      case "long", "timestamp", "timestamp_ntz" -> LONG;
      case "float" -> FLOAT;
      case "double" -> DOUBLE;
      case "binary" -> BINARY;
      default -> null;
    };
  }

  static boolean isInteger(DataType type) {
    return Arrays.asList(DataTypes.ByteType, DataTypes.ShortType, DataTypes.IntegerType,
                         DataTypes.LongType)
        .contains(type);
  }

  void encode(InternalRow row, int column, DataType type, Tuples out) {
    switch (this) {
      case LONG -> out.putNumber(row.getLong(column));
      case INT -> out.putNumber(row.getInt(column));
      case SHORT -> out.putNumber(row.getShort(column));
      case BYTE -> out.putNumber(row.getByte(column));
      case BOOLEAN -> out.putNumber(row.getBoolean(column) ? 1 : 0);
      // Adding 0 turns -0 into 0, and these two give all NaNs the same bits.
      case FLOAT -> out.putNumber(Float.floatToIntBits(row.getFloat(column) + 0.0f));
      case DOUBLE -> out.putNumber(Double.doubleToLongBits(row.getDouble(column) + 0.0));
      case BINARY -> out.put(row.getBinary(column));
      case STRING -> {
        UTF8String text = row.getUTF8String(column);
        text.writeToMemory(out.reserve(text.numBytes()), (long)Platform.BYTE_ARRAY_OFFSET + out.size);
        out.size += text.numBytes();
      }
      case DECIMAL -> {
        DecimalType decimal = (DecimalType)type;
        BigDecimal number =
            row.getDecimal(column, decimal.precision(), decimal.scale()).toJavaBigDecimal();
        out.put(number.setScale(decimal.scale()).unscaledValue().toByteArray());
      }
    }
  }

  Object decode(byte[] bytes, int from, int to, DataType type) {
    return switch (this) {
      case STRING -> UTF8String.fromBytes(bytes, from, to - from);
      case BINARY -> Arrays.copyOfRange(bytes, from, to);
      case DECIMAL -> {
        DecimalType decimal = (DecimalType)type;
        BigDecimal number = new BigDecimal(new BigInteger(bytes, from, to - from), decimal.scale());
        yield Decimal.apply(number, decimal.precision(), decimal.scale());
      }
      default -> box(Tuples.numberIn(bytes, from, to));
    };
  }

  Object box(long number) {
    return switch (this) {
      case BOOLEAN -> Boolean.valueOf(number != 0);
      case BYTE -> Byte.valueOf((byte)number);
      case SHORT -> Short.valueOf((short)number);
      case INT -> Integer.valueOf((int)number);
      case FLOAT -> Float.valueOf(Float.intBitsToFloat((int)number));
      case DOUBLE -> Double.valueOf(Double.longBitsToDouble(number));
      default -> Long.valueOf(number);
    };
  }
}
