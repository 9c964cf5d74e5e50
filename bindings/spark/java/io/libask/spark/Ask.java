package io.libask.spark;

import io.libask.Op;
import java.util.List;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.functions;
import scala.Tuple2;

/**
 * Spark's aggregations by key, through libask. docs/guides/spark.md describes them and their
 * settings.
 *
 * <p>An RDD's keys are String, Long, Integer or byte[], or null. Its values are never null, except
 * in a count. A result is lazy and has a partitioner, which needs the native library even with
 * spark.ask.enabled off. Where libask fails, the same result comes from Spark's own shuffle, with a
 * warning in the driver's log.
 *
 * <p>Without the extension, Spark itself computes a DataFrame's result if that is used in a session
 * that has never called {@code aggregate}.
 */
public final class Ask {
  private Ask() {}

  /** A sum that does not fit a long fails the job, and names its key. */
  public static <K> JavaPairRDD<K, Long> sumByKey(JavaPairRDD<K, Long> pairs) {
    return byKey(pairs, Op.SUM, 0);
  }

  public static <K> JavaPairRDD<K, Long> minByKey(JavaPairRDD<K, Long> pairs) {
    return byKey(pairs, Op.MIN, 0);
  }

  public static <K> JavaPairRDD<K, Long> maxByKey(JavaPairRDD<K, Long> pairs) {
    return byKey(pairs, Op.MAX, 0);
  }

  /** Counts each key's pairs, whatever their values are. */
  public static <K> JavaPairRDD<K, Long> countByKey(JavaPairRDD<K, ?> pairs) {
    return byKey(pairs, Op.COUNT, 0);
  }

  /** Any of those, with this many partitions in the result, or 0 for the default. */
  public static <K> JavaPairRDD<K, Long> byKey(JavaPairRDD<K, ?> pairs, Op op, int partitions) {
    return new JavaPairRDD<>(PairsRdd.of(pairs.rdd(), op, partitions), pairs.kClassTag(),
                             Scala.tagOf(Long.class));
  }

  /** These four are for Scala. Java cannot name its Long, so V stands for that. */
  public static <K, V> RDD<Tuple2<K, V>> sumByKey(RDD<Tuple2<K, V>> pairs) {
    return withScalasLong(PairsRdd.of(pairs, Op.SUM, 0));
  }

  public static <K, V> RDD<Tuple2<K, V>> minByKey(RDD<Tuple2<K, V>> pairs) {
    return withScalasLong(PairsRdd.of(pairs, Op.MIN, 0));
  }

  public static <K, V> RDD<Tuple2<K, V>> maxByKey(RDD<Tuple2<K, V>> pairs) {
    return withScalasLong(PairsRdd.of(pairs, Op.MAX, 0));
  }

  public static <K, V> RDD<Tuple2<K, Long>> countByKey(RDD<Tuple2<K, V>> pairs) {
    return PairsRdd.of(pairs, Op.COUNT, 0);
  }

  /** As {@code frame.groupBy(keys).agg(op(value))}, with SQL's rules for nulls. */
  public static Dataset<Row> aggregate(Dataset<?> frame, Column[] keys, Column value, Op op) {
    return Frames.aggregate(frame, keys, value, op);
  }

  public static Dataset<Row> aggregate(Dataset<?> frame, List<Column> keys, Column value, Op op) {
    return aggregate(frame, keys.toArray(Column[] ::new), value, op);
  }

  /** The same by the columns' names. A count of "*" counts rows. */
  public static Dataset<Row> aggregate(Dataset<?> frame, List<String> keyColumns,
                                       String valueColumn, Op op) {
    return aggregate(frame, keyColumns.stream().map(frame::col).toList(),
                     functions.col(valueColumn), op);
  }

  public static Dataset<Row> aggregate(Dataset<?> frame, String[] keyColumns, String valueColumn,
                                       Op op) {
    return aggregate(frame, List.of(keyColumns), valueColumn, op);
  }

  @SuppressWarnings("unchecked")
  private static <K, V> RDD<Tuple2<K, V>> withScalasLong(RDD<Tuple2<K, Long>> totals) {
    return (RDD<Tuple2<K, V>>)(RDD<?>)totals;
  }
}
