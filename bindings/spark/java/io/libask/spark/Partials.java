package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.libask.Op;
import io.libask.Task;
import java.math.BigInteger;
import org.apache.spark.Aggregator;
import org.apache.spark.Partitioner;
import org.apache.spark.TaskContext;
import scala.Product2;
import scala.Tuple2;
import scala.collection.Iterator;

/**
 * What goes through Spark's shuffle. A key is its bytes as a Latin-1 string, and a value is a Long,
 * a BigInteger if it has outgrown one, or SQL's null. A map attempt whose tuples went to libask
 * gives each partition a marker, whose key is that partition's number.
 */
final class Partials extends Partitioner {
  private static final long serialVersionUID = 1;

  private final int partitions;

  Partials(int partitions) {
    this.partitions = partitions;
  }

  @Override
  public int numPartitions() {
    return partitions;
  }

  @Override
  public int getPartition(Object key) {
    if (key instanceof Integer partition) {
      return partition;
    }
    byte[] bytes = bytesOf(key);
    return Task.partitionOf(bytes, bytes.length, partitions);
  }

  static Product2<Object, Number> of(byte[] bytes, int from, int to, Long value) {
    return new Tuple2<>(new String(bytes, from, to - from, ISO_8859_1), value);
  }

  static Product2<Object, Number> markerFor(Integer partition) {
    return new Tuple2<>(partition, null);
  }

  static boolean isMarker(Product2<Object, Number> partial) {
    return partial._1() instanceof Integer;
  }

  static byte[] bytesOf(Object key) {
    return ((String)key).getBytes(ISO_8859_1);
  }

  /** Takes all of the input before it returns, and spills as Spark's own aggregations do. */
  static Iterator<Tuple2<Object, Number>> merge(Op op, Iterator<Product2<Object, Number>> partials,
                                                TaskContext context) {
    scala.Function2<Number, Number, Number> combine = (left, right) -> combine(op, left, right);
    return new Aggregator<Object, Number, Number>(value -> value, combine, combine)
        .combineCombinersByKey(partials, context);
  }

  private static Number combine(Op op, Number left, Number right) {
    if (left == null || right == null) {
      return left == null ? right : left;
    } else if (op != Op.SUM) {
      return left.longValue() < right.longValue() == (op == Op.MIN) ? left : right;
    } else if (left instanceof Long a && right instanceof Long b &&
               ((a ^ a + b) & (b ^ a + b)) >= 0) {
      return a + b;
    }
    BigInteger sum = widen(left).add(widen(right));
    return sum.bitLength() < Long.SIZE ? (Number)sum.longValue() : sum;
  }

  private static BigInteger widen(Number number) {
    return number instanceof BigInteger wide ? wide : BigInteger.valueOf(number.longValue());
  }
}
