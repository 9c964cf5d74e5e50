package io.libask.spark;

import io.libask.Op;
import io.libask.spark.Metric.Meters;
import io.libask.spark.Query.Function;
import io.libask.spark.Query.Kind;
import io.libask.spark.Query.Term;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.Partition;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.unsafe.types.UTF8String;
import scala.Option;
import scala.Tuple2;
import scala.collection.Iterator;

/** The totals of an RDD's pairs, by way of a table with one key and one term. */
final class PairsRdd<K> extends RDD<Tuple2<K, Long>> {
  private static final long serialVersionUID = 1;
  private static final int PAIRS_A_CALL = 256;

  private final Op op;
  private final KeyPartitioner placement;

  private PairsRdd(RDD<InternalRow> totals, Op op) {
    super(totals, Scala.tagOf(Tuple2.class));
    this.op = op;
    placement = new KeyPartitioner(totals.getNumPartitions());
  }

  /** With 0 partitions, it takes the setting, or else one for each core. */
  static <K, V> RDD<Tuple2<K, Long>> of(RDD<Tuple2<K, V>> pairs, Op op, int partitions) {
    if (partitions < 0) {
      throw new IllegalArgumentException("partitions is negative: " + partitions);
    }
    SparkContext spark = pairs.context();
    Settings settings = Settings.of(spark, key -> null);
    int count = partitions > 0 ? partitions : settings.partitions();
    count = count > 0 ? count : Math.min(spark.defaultParallelism(), TotalsRdd.MOST_PARTITIONS);
    boolean counts = op == Op.COUNT;
    Query query = counts ? new Query(List.of(Kind.BYTES), 1, List.of(Term.ROWS))
                         : new Query(List.of(Kind.BYTES, Kind.LONG), 1,
                                     List.of(new Term(Function.valueOf(op.name()), 1)));
    PushingRdd.Encoder<Tuple2<K, V>> encoder = (records, out) -> {
      for (PairKey key = new PairKey(); records.hasNext();) {
        encodeSome(records, key, counts, out);
      }
    };
    return new PairsRdd<>(TotalsRdd.of(pairs, encoder, query, count, settings,
                                       Meters.of(metric -> spark.longAccumulator(metric.title))),
                          op);
  }

  /** Returns often, so that the JIT compiles it as a method and not in the middle of a loop. */
  private static <K, V> void encodeSome(Iterator<Tuple2<K, V>> pairs, PairKey key, boolean counts,
                                        Columns out) {
    for (int i = 0; i < PAIRS_A_CALL && pairs.hasNext(); i++) {
      Tuple2<K, V> pair = pairs.next();
      key.put(pair._1(), out);
      if (!counts) {
        out.put(1, valueOf(pair));
      }
      out.endRow();
    }
  }

  private static long valueOf(Tuple2<?, ?> pair) {
    if (pair._2() instanceof Long value) {
      return value;
    }
    throw new IllegalArgumentException(
        "the value of key " + pair._1() + " is " +
        (pair._2() == null ? "null" : "a " + pair._2().getClass().getName()) + ", and not a long");
  }

  private RDD<InternalRow> totals() {
    return firstParent(Scala.tagOf(InternalRow.class));
  }

  @Override
  public Partition[] getPartitions() {
    return totals().partitions();
  }

  @Override
  public Option<Partitioner> partitioner() {
    return Option.apply(placement);
  }

  @Override
  public Iterator<Tuple2<K, Long>> compute(Partition split, TaskContext context) {
    return totals().iterator(split, context).map(this::decode);
  }

  @SuppressWarnings("unchecked")
  private Tuple2<K, Long> decode(InternalRow row) {
    Object key = PairKey.decode(row.getBinary(0));
    if (op == Op.SUM && !Totals.fitsLong(row.getLong(1), row.getLong(2))) {
      String name = key instanceof byte[] array ? Arrays.toString(array) : String.valueOf(key);
      Totals.overflowOf(UTF8String.fromString(name), row.getLong(1), row.getLong(2));
    }
    return new Tuple2<>((K)key, row.getLong(1));
  }
}
