package io.libask.spark;

import io.libask.AskException;
import io.libask.Task;
import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Question;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.spark.Dependency;
import org.apache.spark.OneToOneDependency;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.rdd.RDD;
import scala.Product2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** The map stage. Its output is what did not go to libask: see {@link Partials}. */
final class PushingRdd<T> extends RDD<Product2<Object, Number>> {
  private static final long serialVersionUID = 1;
  private static final int RECORDS_A_CALL = 256;

  private final Plan plan;
  private final Codec<T, ?> codec;
  private final Metrics metrics;

  PushingRdd(RDD<T> input, Dependency<?> receivers, Plan plan, Codec<T, ?> codec, Metrics metrics) {
    super(input.context(), Scala.seqOf(List.of(new OneToOneDependency<>(input), receivers)),
          Scala.tagOf(Product2.class));
    this.plan = plan;
    this.codec = codec;
    this.metrics = metrics;
  }

  private RDD<T> input() {
    return firstParent(Scala.tagOf(Object.class));
  }

  @Override
  public Partition[] getPartitions() {
    return input().partitions();
  }

  /** Yields the records whose value is null, or all of them if it is not hollow. */
  private final class Scan extends AbstractIterator<Product2<Object, Number>> {
    private final Iterator<T> records;
    private final boolean isHollow;
    private final Task task; // Or null, if another attempt pushes.
    private final Tuples tuples = new Tuples();
    private Product2<Object, Number> ahead;
    private boolean hadNulls;

    Scan(Partition split, TaskContext context, boolean isHollow, Task task) {
      records = input().iterator(split, context);
      this.isHollow = isHollow;
      this.task = task;
    }

    @Override
    public boolean hasNext() {
      while (ahead == null && records.hasNext()) {
        scanSome();
      }
      return ahead != null;
    }

    /** Returns often, so that the JIT compiles it as a method and not in the middle of a loop. */
    private void scanSome() {
      for (int i = 0; i < RECORDS_A_CALL && ahead == null && records.hasNext(); i++) {
        boolean hasValue = codec.encode(records.next(), tuples);
        if (hasValue && task != null) {
          tuples.add(task);
          continue;
        }
        if (!hasValue || !isHollow) {
          ahead = Partials.of(tuples.bytes, tuples.start(), tuples.size,
                              hasValue ? Long.valueOf(tuples.value) : null);
        }
        hadNulls |= !hasValue;
        tuples.drop();
      }
    }

    @Override
    public Product2<Object, Number> next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      Product2<Object, Number> partial = ahead;
      ahead = null;
      return partial;
    }

    Iterator<Product2<Object, Number>> merged(TaskContext context) {
      return Partials.merge(plan.op(), this, context).map(partial -> partial);
    }
  }

  @Override
  public Iterator<Product2<Object, Number>> compute(Partition split, TaskContext context) {
    Party party = new Party(plan, context);
    Party.Reply claim = party.ask(Question.CLAIM, split.index(),
                                  context.stageId() + "." + context.stageAttemptNumber());
    Iterator<Product2<Object, Number>> nulls = null;
    if (claim.isYes()) {
      nulls = push(party, claim.fields()[0], split, context);
    } else if (claim.answer() == Answer.WAIT) {
      nulls = follow(party, split, context);
    }
    if (nulls == null) {
      return new Scan(split, context, false, null).merged(context);
    }
    List<Product2<Object, Number>> markers =
        IntStream.range(0, plan.partitions()).mapToObj(Partials::markerFor).toList();
    return nulls.concat(() -> Scala.seqOf(markers));
  }

  /** These two return null if the generation was aborted. */
  private Iterator<Product2<Object, Number>> push(Party party, String receivers, Partition split,
                                                  TaskContext context) {
    Future<?> renewal = null;
    try (Task task = Task.open(plan.options().to(receivers).rank(split.index()))) {
      renewal = party.renew(task, context::isInterrupted);
      try {
        Scan scan = new Scan(split, context, true, task);
        Iterator<Product2<Object, Number>> nulls = scan.merged(context);
        scan.tuples.push(task);
        task.finish();
        if (!party.ask(Question.FINISH, split.index(), context.taskAttemptId(), scan.hadNulls)
                 .isYes()) {
          return null;
        }
        metrics.pushed().add(task.stats().tuplesIn);
        return nulls;
      } catch (Throwable error) {
        // Before the task closes, or a receiver would report the echo of this before its cause.
        party.abort("map task " + split.index() + " failed: " + error);
        throw error;
      }
    } catch (AskException error) {
      party.abort("map task " + split.index() + " failed: " + error);
      context.killTaskIfInterrupted();
      return null;
    } finally {
      if (renewal != null) {
        renewal.cancel(false);
      }
    }
  }

  /**
   * Another attempt has the claim. This one still reads the input, for the nulls and for the user's
   * accumulators. If it ended first, Spark would kill the other midway.
   */
  private Iterator<Product2<Object, Number>> follow(Party party, Partition split,
                                                    TaskContext context) {
    Scan scan = new Scan(split, context, true, null);
    Iterator<Product2<Object, Number>> nulls = scan.merged(context);
    Party.Reply reply = party.await(context, plan.settings().timeout(), Question.FINISH,
                                    split.index(), context.taskAttemptId(), scan.hadNulls);
    if (reply.answer() == Answer.WAIT) {
      party.abort("map task " + split.index() + " was overtaken by a speculative attempt");
    }
    return reply.isYes() ? nulls : null;
  }
}
