package io.libask.spark;

import io.libask.spark.Metric.Meters;
import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import io.libask.spark.Protocol.Sequel;
import java.util.UUID;
import org.apache.spark.Partition;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.DeterministicLevel;
import org.apache.spark.rdd.RDD;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.serializer.JavaSerializer;
import org.apache.spark.shuffle.MetadataFetchFailedException;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.util.TaskCompletionListener;
import scala.Product2;
import scala.collection.Iterator;
import scala.collection.immutable.List;

/**
 * The result, in rows as {@link Query} describes them. It lies behind a real shuffle, which is
 * empty while libask carries the tuples, so that Spark itself orders the stages and runs them
 * again.
 */
final class TotalsRdd extends RDD<InternalRow> {
  private static final long serialVersionUID = 1;
  static final int MOST_PARTITIONS = 4096;

  private final Plan plan;
  private final Meters meters;
  private final int shuffleId;
  private final transient Operation operation;

  private TotalsRdd(RDD<?> shuffled, Plan plan, Meters meters, boolean isIndeterminate) {
    super(shuffled, Scala.tagOf(InternalRow.class));
    this.plan = plan;
    this.meters = meters;
    var shuffle = (ShuffleDependency<?, ?, ?>)shuffled.dependencies().head();
    // An output that has been merged with others cannot be forgotten.
    shuffle.setShuffleMergeAllowed(false);
    shuffleId = shuffle.shuffleId();
    operation = new Operation(shuffled.context(), plan, shuffleId, isIndeterminate);
  }

  static <T> RDD<InternalRow> of(RDD<T> input, PushingRdd.Encoder<T> encoder, Query query,
                                 int partitions, Settings settings, Meters meters) {
    if (partitions > MOST_PARTITIONS) {
      throw new IllegalArgumentException("libask makes at most " + MOST_PARTITIONS +
                                         " partitions, not " + partitions);
    }
    SparkContext spark = input.context();
    Plan plan = new Plan(spark.newRddId(), "libask's aggregation of RDD " + input.id(),
                         UUID.randomUUID().toString(), query, input.getNumPartitions(), partitions,
                         settings);
    RDD<?> shuffled =
        new ShuffledRDD<Object, Object[], Object[]>(
            new PushingRdd<>(input, plan, encoder, meters), new Partials.ByKey(partitions),
            Scala.tagOf(Object.class), Scala.tagOf(Object[].class), Scala.tagOf(Object[].class))
            .setSerializer(new JavaSerializer(spark.conf()));
    TotalsRdd totals =
        new TotalsRdd(shuffled, plan, meters,
                      input.outputDeterministicLevel().equals(DeterministicLevel.INDETERMINATE()));
    if (!settings.enabled() || plan.maps() == 0 || Coordinator.hidesAttempts(spark)) {
      totals.operation.useShuffle();
    } else if (input.isBarrier()) {
      // A task that reads its input again would wait at the barrier alone.
      totals.operation.abort(Sequel.FALL_BACK, "its input is a barrier stage");
    }
    Coordinator.of(spark).add(plan.id(), totals.operation, totals);
    return totals.setName(plan.name());
  }

  @Override
  public Partition[] getPartitions() {
    return shuffled().partitions();
  }

  private RDD<Product2<Object, Object[]>> shuffled() {
    return firstParent(Scala.tagOf(Product2.class));
  }

  @Override
  public List<String> getPreferredLocations(Partition split) {
    return Scala.seqOf(operation.locationsOf(split.index()));
  }

  @Override
  public Iterator<InternalRow> compute(Partition split, TaskContext context) {
    Party anyone = new Party(plan, Protocol.NO_GENERATION);
    int partition = split.index();
    Message reply = anyone.await(() -> !context.isInterrupted(), Question.READ, partition);
    context.killTaskIfInterrupted();
    if (reply.is(Answer.YES)) {
      return stored(reply.fields(), partition, context);
    }
    Partials partials = new Partials(plan, context);
    if (!reply.is(Answer.NO) || !partials.addAll(shuffled().iterator(split, context))) {
      throw runAgain(anyone, partition, "some map tasks' rows went to a generation that is over");
    }
    meters.add(Metric.FALLEN_BACK, Math.min(plan.maps(), 1));
    return partials.rows().map(row -> {
      meters.add(Metric.OUTPUT, 1);
      return row;
    });
  }

  private StoredRows stored(Fields fields, int partition, TaskContext context) {
    Party party = new Party(plan, fields.integer());
    for (Metric metric : Metric.OF_AGENTS) {
      long figure = fields.number();
      if (partition == 0) {
        meters.add(metric, figure);
      }
    }
    StoredRows rows = new StoredRows(
        party, partition, fields, context,
        error -> runAgain(party, partition, "its stored totals were lost: " + error));
    TaskCompletionListener counting = ended -> meters.add(Metric.OUTPUT, rows.count);
    context.addTaskCompletionListener(counting);
    return rows;
  }

  /** The abort takes the stale outputs from Spark, and this exception has it make them again. */
  private RuntimeException runAgain(Party party, int partition, String reason) {
    party.ask(Question.ABORT, Sequel.RETRY, reason);
    return Scala.raise(new MetadataFetchFailedException(shuffleId, partition, "libask: " + reason));
  }
}
