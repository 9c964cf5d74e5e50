package io.libask.spark;

import io.libask.AskException;
import io.libask.Stats;
import io.libask.Task;
import io.libask.spark.Protocol.Question;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.spark.NarrowDependency;
import org.apache.spark.Partition;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import org.slf4j.LoggerFactory;
import scala.Product2;
import scala.collection.Iterator;
import scala.collection.immutable.Seq;

/** The first stage. Each task leaves a receiver behind in its executor, and has no output. */
final class OpeningRdd extends RDD<Product2<Object, Number>> {
  private static final long serialVersionUID = 1;
  /**
   * Map tasks may be queued for any time. A receiver that is not needed hears so from the driver.
   */
  private static final Duration FOR_EVER = Duration.ofDays(3650);

  /** Reads nothing, but keeps the receivers from waiting through the input's own earlier stages. */
  private static final class After<T> extends NarrowDependency<T> {
    private static final long serialVersionUID = 1;

    After(RDD<T> input) {
      super(input);
    }

    @Override
    public Seq<Object> getParents(int partition) {
      return Scala.seqOf(List.of());
    }
  }

  private final Plan plan;

  /**
   * After a barrier input, this would be a barrier stage too, and of a shape that Spark refuses.
   */
  OpeningRdd(RDD<?> input, Plan plan) {
    super(input.context(), Scala.seqOf(input.isBarrier() ? List.of() : List.of(new After<>(input))),
          Scala.tagOf(Product2.class));
    this.plan = plan;
  }

  @Override
  public Partition[] getPartitions() {
    return Slot.upTo(plan.partitions());
  }

  @Override
  public Iterator<Product2<Object, Number>> compute(Partition slot, TaskContext context) {
    Party party = new Party(plan, context);
    try {
      if (party.ask(Question.RENEW).isYes()) {
        open(party, slot.index());
      }
    } catch (AskException error) {
      // A backend's name is binding, so the job must not succeed without it.
      if (plan.settings().namesBackend() && error.status() != AskException.Status.MEMORY) {
        throw error;
      }
      party.abort("cannot open receiver " + slot.index() + ": " + error.getMessage());
    }
    return Scala.<Product2<Object, Number>>seqOf(List.of()).iterator();
  }

  private void open(Party party, int partition) {
    String host = SparkEnv.get().blockManager().blockManagerId().host();
    Task task = Task.open(plan.options()
                              .listen(host + ":0")
                              .senders(plan.maps())
                              .partition(partition, plan.partitions())
                              .openInBackground(!plan.settings().namesBackend())
                              .joinTimeout(FOR_EVER));
    boolean isWanted = false;
    try {
      isWanted = party.ask(Question.OFFER, partition, task.address(), host).isYes();
    } finally {
      if (!isWanted) {
        task.close();
      }
    }
    if (isWanted) {
      Plan own = plan; // So that the thread does not hold on to the input's lineage.
      Thread thread = new Thread(() -> receive(own, party, task, partition), "libask-receiver");
      thread.setDaemon(true);
      thread.start();
    }
  }

  private static void receive(Plan plan, Party party, Task task, int partition) {
    Future<?> renewal = party.renew(task, () -> false);
    try (task) {
      task.await();
      Stats stats = task.stats();
      int blocks = SealedBlocks.store(plan, partition, task, stats.keys);
      long kept = stats.tuplesSent - stats.tuplesForwarded - stats.cellsDrained;
      party.ask(Question.SEAL, partition, blocks, stats.tuplesSent, kept);
    } catch (Throwable error) {
      try {
        party.abort("receiver " + partition + " failed: " + error.getMessage());
      } catch (Exception unheard) {
        // Spark ends an executor in which a thread throws. The driver will notice the silence.
        LoggerFactory.getLogger(Ask.class).info("{} cannot reach the driver", plan.name(), unheard);
      }
    } finally {
      renewal.cancel(false);
    }
  }
}
