package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.libask.Task;
import io.libask.spark.Query.Function;
import io.libask.spark.Query.Kind;
import io.libask.spark.Query.Term;
import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.util.Arrays;
import java.util.stream.IntStream;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.JavaSerializer;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.codegen.UnsafeRowWriter;
import org.apache.spark.util.collection.ExternalAppendOnlyMap;
import scala.Product2;
import scala.Tuple2;
import scala.collection.Iterator;

/**
 * The fallback, which has no limits and gives the same bits as libask, slowly. A partial result has
 * a key as {@link KeyBytes} writes it, and the values of the keys and terms as in {@link
 * Columns#get}. Each map task also gives each partition a marker, whose key is that one's number.
 */
final class Partials {
  private static final BigInteger WIDEST = BigInteger.ONE.shiftLeft(127).subtract(BigInteger.ONE);
  /** With these, a quotient lies on the same side of any midpoint of doubles as the true one. */
  private static final int MORE_PLACES = 120;

  private record Mean(Object sum, long count) implements Serializable {}

  /** As libask would divide them, since a partition may have been read before the fallback. */
  static final class ByKey extends Partitioner {
    private static final long serialVersionUID = 1;

    private final int partitions;

    ByKey(int partitions) {
      this.partitions = partitions;
    }

    @Override
    public int numPartitions() {
      return partitions;
    }

    @Override
    public int getPartition(Object key) {
      if (key instanceof Integer marker) {
        return marker;
      }
      byte[] bytes = ((String)key).getBytes(ISO_8859_1);
      return Task.partitionOf(bytes, bytes.length, partitions);
    }
  }

  private final Plan plan;
  private final Query query;
  private final ExternalAppendOnlyMap<Object, Object[], Object[]> byKey;

  /** It spills as Spark's own aggregations do. */
  Partials(Plan plan, TaskContext context) {
    this.plan = plan;
    query = plan.query();
    SparkEnv env = SparkEnv.get();
    byKey = new ExternalAppendOnlyMap<>(values
                                        -> values,
                                        this::merge, this::merge, new JavaSerializer(env.conf()),
                                        env.blockManager(), context, env.serializerManager());
  }

  void add(Columns columns) {
    int keys = query.keys();
    for (int row = 0; row < columns.count(); row++) {
      Object[] values = new Object[keys + query.terms().size()];
      for (int i = 0; i < keys; i++) {
        Object key = columns.get(i, row);
        values[i] = key instanceof Double number ? (Object)(number + 0.0) : key; // No -0.0.
      }
      for (int i = keys; i < values.length; i++) {
        Term term = query.terms().get(i - keys);
        values[i] =
            begin(term.function(), term.column() < 0 ? true : columns.get(term.column(), row));
      }
      byKey.insert(KeyBytes.of(values, keys), values);
    }
  }

  /** Returns whether every map task's part was there. */
  boolean addAll(Iterator<Product2<Object, Object[]>> partials) {
    int markers = 0;
    while (partials.hasNext()) {
      Product2<Object, Object[]> partial = partials.next();
      if (partial._1() instanceof Integer) {
        markers++;
      } else {
        byKey.insert(partial._1(), partial._2());
      }
    }
    return markers == plan.maps();
  }

  private static Object begin(Function function, Object value) {
    if (function == Function.COUNT) {
      return value == null ? BigDecimal.ZERO : BigDecimal.ONE;
    } else if (value == null || function == Function.MIN || function == Function.MAX) {
      return value;
    }
    Object exact =
        value instanceof Double number && Double.isFinite(number) ? new BigDecimal(number) : value;
    return function == Function.MEAN ? new Mean(exact, 1) : exact;
  }

  private Object[] merge(Object[] into, Object[] other) {
    for (int i = query.keys(); i < into.length; i++) {
      Object left = into[i], right = other[i];
      Function function = query.terms().get(i - query.keys()).function();
      if (left == null || right == null) {
        into[i] = left == null ? right : left;
      } else if (function == Function.MIN || function == Function.MAX) {
        into[i] = compare(left, right) < 0 == (function == Function.MIN) ? left : right;
      } else if (left instanceof Mean a && right instanceof Mean b) {
        into[i] = new Mean(sum(a.sum(), b.sum()), a.count() + b.count());
      } else {
        into[i] = sum(left, right);
      }
    }
    return into;
  }

  private static int compare(Object left, Object right) {
    return left instanceof byte[] bytes ? Arrays.compareUnsigned(bytes, (byte[])right)
    : left instanceof Double number     ? number.compareTo((Double)right)
                                        : ((BigDecimal)left).compareTo((BigDecimal)right);
  }

  /** A Double here is not finite, and so decides the sum. */
  private static Object sum(Object left, Object right) {
    if (left instanceof BigDecimal a && right instanceof BigDecimal b) {
      return a.add(b);
    }
    return (left instanceof Double a ? a : 0) + (right instanceof Double b ? b : 0);
  }

  Iterator<Product2<Object, Object[]>> forShuffle() {
    var markers = Scala.<Product2<Object, Object[]>>seqOf(
        IntStream.range(0, plan.partitions())
            .mapToObj(partition -> new Tuple2<Object, Object[]>(partition, null))
            .toList());
    return markers.iterator().$plus$plus(
        () -> byKey.iterator().<Product2<Object, Object[]>>map(each -> each));
  }

  Iterator<InternalRow> rows() {
    UnsafeRowWriter writer = new UnsafeRowWriter(query.resultFields());
    return byKey.iterator().map(partial -> {
      writer.reset();
      writer.zeroOutNullBytes();
      for (int i = 0, field = 0; i < partial._2().length; i++) {
        Kind kind = query.resultKind(i);
        write(writer, field, kind,
              partial._2()[i] instanceof Mean mean ? divide(mean) : partial._2()[i]);
        field += kind == Kind.WIDE ? 2 : 1;
      }
      return writer.getRow();
    });
  }

  private static Object divide(Mean mean) {
    return mean.sum() instanceof BigDecimal sum
        ? sum.divide(BigDecimal.valueOf(mean.count()), sum.scale() + MORE_PLACES, RoundingMode.DOWN)
        : mean.sum();
  }

  private static void write(UnsafeRowWriter writer, int field, Kind kind, Object value) {
    if (value == null) {
      writer.setNullAt(field);
      writer.setNullAt(kind == Kind.WIDE ? field + 1 : field);
    } else if (kind == Kind.BYTES) {
      writer.write(field, (byte[])value);
    } else if (kind == Kind.DOUBLE) {
      writer.write(field, ((Number)value).doubleValue());
    } else if (kind == Kind.LONG) {
      writer.write(field, ((Number)value).longValue());
    } else {
      // What is cut short here has more digits than any of Spark's types.
      BigInteger integer = ((BigDecimal)value).toBigInteger().min(WIDEST).max(WIDEST.negate());
      writer.write(field, integer.longValue());
      writer.write(field + 1, integer.shiftRight(Long.SIZE).longValue());
    }
  }
}
