package io.libask.spark;

import io.libask.Op;
import io.libask.spark.Protocol.Question;
import java.math.BigInteger;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.UUID;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.Partition;
import org.apache.spark.Partitioner;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.shuffle.MetadataFetchFailedException;
import scala.Option;
import scala.Product2;
import scala.Tuple2;
import scala.collection.Iterator;
import scala.collection.immutable.Seq;
import scala.reflect.ClassTag;

/**
 * The result. It lies behind a real shuffle, which is almost empty while libask carries the tuples,
 * so that Spark itself orders the stages and runs them again after a loss.
 */
final class TotalsRdd<T> extends RDD<T> {
  private static final long serialVersionUID = 1;
  private static final int MOST_PARTITIONS = 4096;
  private static final Duration WHILE_RECEIVERS_LIVE = ChronoUnit.FOREVER.getDuration();

  private final Plan plan;
  private final Codec<?, T> codec;
  private final Metrics metrics;
  private final int shuffleId;
  private final transient Generation generation;

  private TotalsRdd(RDD<?> shuffled, Plan plan, Codec<?, T> codec, Metrics metrics,
                    ClassTag<T> tag) {
    super(shuffled, tag);
    this.plan = plan;
    this.codec = codec;
    this.metrics = metrics;
    shuffleId = ((ShuffleDependency<?, ?, ?>)shuffled.dependencies().head()).shuffleId();
    generation = new Generation(plan, shuffleId, shuffled.context().env());
  }

  private static RDD<Tuple2<Object, Number>> shuffle(RDD<Product2<Object, Number>> partials,
                                                     int partitions) {
    return new ShuffledRDD<Object, Number, Number>(
        partials, new Partials(partitions), Scala.tagOf(Object.class), Scala.tagOf(Number.class),
        Scala.tagOf(Number.class));
  }

  /** With 0 partitions, it takes the setting, or else one for each core. */
  static <I, O> RDD<O> of(RDD<I> input, Codec<I, O> codec, ClassTag<O> tag, Op op, int partitions,
                          Settings settings) {
    SparkContext spark = input.context();
    int maps = input.getNumPartitions(), id = spark.newRddId();
    int count = partitions > 0 ? partitions : settings.partitions();
    count = count > 0 ? count : Math.min(spark.defaultParallelism(), MOST_PARTITIONS);
    if (count > MOST_PARTITIONS) {
      throw new IllegalArgumentException("libask makes at most " + MOST_PARTITIONS +
                                         " partitions, not " + count);
    }
    String name = "libask " + op + " of RDD " + input.id();
    Plan plan = new Plan(id, name, UUID.randomUUID().toString(), op == Op.COUNT ? Op.SUM : op, maps,
                         count, settings);
    Metrics metrics = Metrics.of(spark);
    RDD<?> opened = shuffle(new OpeningRdd(input, plan), 1);
    PushingRdd<I> pushed =
        new PushingRdd<>(input, opened.dependencies().head(), plan, codec, metrics);
    TotalsRdd<O> totals = new TotalsRdd<>(shuffle(pushed, count), plan, codec, metrics, tag);
    Coordinator.of(spark).add(id, totals.generation, totals);
    // With the old protocol, an output does not say which attempt made it.
    if (!settings.enabled() || maps == 0 ||
        spark.conf().getBoolean("spark.shuffle.useOldFetchProtocol", false)) {
      totals.generation.discard();
    } else if (input.isBarrier()) {
      // A task that falls back reads its input again, and would wait at the barrier alone.
      totals.generation.abort("its input is a barrier stage");
    }
    return totals.setName(name);
  }

  @Override
  public Partition[] getPartitions() {
    return shuffled().partitions();
  }

  private RDD<Product2<Object, Number>> shuffled() {
    return firstParent(Scala.tagOf(Product2.class));
  }

  @Override
  public Option<Partitioner> partitioner() {
    return Option.apply(codec instanceof PairCodec ? new KeyPartitioner(plan.partitions()) : null);
  }

  @Override
  public Seq<String> getPreferredLocations(Partition split) {
    return Scala.seqOf(generation.locationsOf(split.index()));
  }

  @Override
  public Iterator<T> compute(Partition split, TaskContext context) {
    Party party = new Party(plan, context);
    int partition = split.index();
    Party.Reply reply = party.await(context, WHILE_RECEIVERS_LIVE, Question.READ, partition);
    if (!reply.isYes()) {
      metrics.fallenBack().add(1);
      return finish(context, shuffled().iterator(split, context).map(partial -> {
        if (Partials.isMarker(partial)) {
          throw runAgain(party, partition, "a map task's tuples went to an aborted generation");
        }
        return partial;
      }));
    }
    String[] seal = reply.fields();
    int blocks = Integer.parseInt(seal[1]);
    metrics.sent().add(Long.parseLong(seal[2]));
    metrics.kept().add(Long.parseLong(seal[3]));
    if (!Boolean.parseBoolean(seal[0])) {
      return new InterruptibleIterator<>(context, sealed(party, partition, blocks, codec));
    }
    // An output with values is of a later abort, and those values are in the blocks already.
    Iterator<Product2<Object, Number>> keysWithNulls =
        shuffled()
            .iterator(split, context)
            .filterNot(Partials::isMarker)
            .map(partial -> new Tuple2<>(partial._1(), null));
    return finish(context,
                  keysWithNulls.concat(() -> sealed(party, partition, blocks, Partials::of)));
  }

  private <R> Iterator<R> sealed(Party party, int partition, int blocks,
                                 SealedBlocks.Decoder<R> decoder) {
    return new SealedBlocks<>(plan, partition, blocks, decoder,
                              () -> runAgain(party, partition, "its sealed totals were lost"));
  }

  /** The abort takes the hollow outputs from Spark, and this exception has it make them again. */
  private RuntimeException runAgain(Party party, int partition, String reason) {
    party.abort(reason);
    return Scala.raise(new MetadataFetchFailedException(shuffleId, partition, "libask: " + reason));
  }

  private Iterator<T> finish(TaskContext context, Iterator<Product2<Object, Number>> partials) {
    return Partials.merge(plan.op(), partials, context).map(total -> {
      byte[] key = Partials.bytesOf(total._1());
      if (total._2() instanceof BigInteger) {
        throw new ArithmeticException("the sum of key " + codec.show(key) + " is " + total._2() +
                                      ", which does not fit a long");
      }
      return codec.decode(key, 0, key.length, (Long)total._2());
    });
  }
}
