package io.libask;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Objects;
import java.util.UUID;
import java.util.function.BiConsumer;
import java.util.function.Function;

/** An ask_column of ask/table.h: values in Arrow's layout, with Arrow's format string. */
record Column(String format, byte[] values, byte[] offsets, byte[] validity) {
  private static final String UNITS = "smun";
  private static final long[] NANOSECONDS = {1_000_000_000, 1_000_000, 1_000, 1};

  static ByteBuffer view(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  static Column blank(String format, int rows, int width) {
    return new Column(format, new byte[Math.multiplyExact(rows, width)], null, null);
  }

  private static byte[] bitsOf(BitSet bits, int rows) {
    return Arrays.copyOf(bits.toByteArray(), rows / 8 + 1);
  }

  private static <T> Column fixed(String format, int width, Object[] items, Class<T> type,
                                  BiConsumer<ByteBuffer, T> put) {
    Column column = blank(format, items.length, width);
    ByteBuffer out = view(column.values);
    for (int i = 0; i < items.length; i++) {
      if (items[i] != null) {
        put.accept(out.position(i * width), type.cast(items[i]));
      }
    }
    return column;
  }

  private static Column ofBytes(String format, Object[] items, Function<Object, byte[]> bytesOf) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    ByteBuffer offsets = view(new byte[4 * (items.length + 1)]).putInt(0);
    for (Object item : items) {
      bytes.writeBytes(item == null ? new byte[0] : bytesOf.apply(item));
      offsets.putInt(bytes.size());
    }
    return new Column(format, bytes.toByteArray(), offsets.array(), null);
  }

  /** Half of a surrogate pair would become a question mark, and two different texts might meet. */
  static byte[] utf8(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    if (!new String(bytes, UTF_8).equals(text)) {
      throw new IllegalArgumentException("a string has half of a surrogate pair in it");
    }
    return bytes;
  }

  private static Column ofDecimals(Object[] items) {
    int scale = Arrays.stream(items)
                    .filter(Objects::nonNull)
                    .mapToInt(item -> ((BigDecimal)item).scale())
                    .reduce(0, Math::max);
    return fixed("d:38," + scale, 16, items, BigDecimal.class, (out, item) -> {
      if (scale > 38 ||
          (item.signum() != 0 && (long)item.precision() - item.scale() + scale > 38)) {
        throw new IllegalArgumentException("a column of decimals needs more than 38 digits");
      }
      BigInteger units = item.setScale(scale).unscaledValue();
      out.putLong(units.longValue()).putLong(units.shiftRight(64).longValue());
    });
  }

  /** In microseconds, unless any needs nanoseconds, whose range is narrower. */
  private static Column ofTimes(String format, Object[] items, Function<Object, Duration> since) {
    Duration[] times = Arrays.stream(items)
                           .map(item -> item == null ? null : since.apply(item))
                           .toArray(Duration[] ::new);
    int unit =
        Arrays.stream(times).anyMatch(time -> time != null && time.getNano() % 1000 != 0) ? 3 : 2;
    return fixed(format.formatted(UNITS.charAt(unit)), 8, times, Duration.class, (out, time) -> {
      long whole = Math.multiplyExact(time.getSeconds(), NANOSECONDS[0] / NANOSECONDS[unit]);
      out.putLong(Math.addExact(whole, time.getNano() / NANOSECONDS[unit]));
    });
  }

  private static Duration sinceEpoch(Instant time) {
    return Duration.ofSeconds(time.getEpochSecond(), time.getNano());
  }

  private static Column ofPresent(Object first, Object[] items) {
    if (first instanceof Long || first instanceof Integer || first instanceof Short ||
        first instanceof Byte) {
      return fixed("l", 8, items, Number.class, (out, item) -> out.putLong(item.longValue()));
    } else if (first instanceof Double || first instanceof Float) {
      return fixed("g", 8, items, Number.class, (out, item) -> out.putDouble(item.doubleValue()));
    } else if (first instanceof Boolean) {
      BitSet bits = new BitSet();
      for (int i = 0; i < items.length; i++) {
        bits.set(i, Boolean.TRUE.equals(items[i]));
      }
      return new Column("b", bitsOf(bits, items.length), null, null);
    } else if (first instanceof BigDecimal) {
      return ofDecimals(items);
    } else if (first instanceof String) {
      return ofBytes("u", items, item -> utf8((String)item));
    } else if (first instanceof byte[]) {
      return ofBytes("z", items, item -> (byte[])item);
    } else if (first instanceof UUID) {
      return fixed("uuid", 16, items, UUID.class,
                   (out, id)
                       -> out.putLong(Long.reverseBytes(id.getMostSignificantBits()))
                              .putLong(Long.reverseBytes(id.getLeastSignificantBits())));
    } else if (first instanceof LocalDate) {
      return fixed("tdD", 4, items, LocalDate.class,
                   (out, day) -> out.putInt(Math.toIntExact(day.toEpochDay())));
    } else if (first instanceof LocalDateTime) {
      return ofTimes("ts%c:", items,
                     item -> sinceEpoch(((LocalDateTime)item).toInstant(ZoneOffset.UTC)));
    } else if (first instanceof Instant) {
      return ofTimes("ts%c:UTC", items, item -> sinceEpoch((Instant)item));
    } else if (first instanceof LocalTime) {
      return ofTimes("tt%c", items, item -> Duration.ofNanos(((LocalTime)item).toNanoOfDay()));
    } else if (first instanceof Duration) {
      return ofTimes("tD%c", items, item -> (Duration)item);
    }
    throw new IllegalArgumentException("libask takes no column of " + first.getClass().getName());
  }

  static Column of(Object[] items) {
    BitSet present = new BitSet();
    for (int i = 0; i < items.length; i++) {
      present.set(i, items[i] != null);
    }
    if (present.isEmpty()) {
      return blank("n", 0, 0);
    }
    Object first = items[present.nextSetBit(0)];
    if (present.stream().anyMatch(i -> items[i].getClass() != first.getClass())) {
      throw new IllegalArgumentException("a column mixes " + first.getClass().getName() +
                                         " with another class");
    }
    Column column = ofPresent(first, items);
    return new Column(column.format, column.values, column.offsets, bitsOf(present, items.length));
  }

  private static boolean bitAt(byte[] bits, int row) {
    return (bits[row / 8] >> row % 8 & 1) != 0;
  }

  private Object timeAt(int row) {
    long units = view(values).getLong(8 * row), step = NANOSECONDS[UNITS.indexOf(format.charAt(2))];
    Duration time =
        Duration.ofSeconds(units / (NANOSECONDS[0] / step), units % (NANOSECONDS[0] / step) * step);
    return switch (format.charAt(1)) {
    case 'D' -> time; case 't' -> LocalTime.MIDNIGHT.plus(time);
        default -> format.endsWith(":") ? LocalDate.EPOCH.atStartOfDay().plus(time):
      Instant.EPOCH.plus(time);
    };
  }

  Object get(int row) {
    ByteBuffer in = view(values);
    if (format.equals("n") || (validity != null && !bitAt(validity, row))) {
      return null;
    } else if (offsets != null) {
      byte[] bytes = Arrays.copyOfRange(values, view(offsets).getInt(4 * row),
                                        view(offsets).getInt(4 * row + 4));
      return format.equals("u") ? new String(bytes, UTF_8) : bytes;
    } else if (format.startsWith("d:")) {
      BigInteger low = new BigInteger(Long.toUnsignedString(in.getLong(16 * row)));
      BigInteger units = BigInteger.valueOf(in.getLong(16 * row + 8)).shiftLeft(64).add(low);
      return new BigDecimal(units, Integer.parseInt(format.substring("d:38,".length())));
    }
    return switch (format) {
      case "b" -> bitAt(values, row);
      case "i" -> in.getInt(4 * row);
      case "l" -> in.getLong(8 * row);
      case "L" -> new BigInteger(Long.toUnsignedString(in.getLong(8 * row)));
      case "g" -> in.getDouble(8 * row);
      case "tdD" -> LocalDate.ofEpochDay(in.getInt(4 * row));
      case "uuid" -> new UUID(Long.reverseBytes(in.getLong(16 * row)), Long.reverseBytes(in.getLong(16 * row + 8)));
      default -> timeAt(row);
    };
  }
}
