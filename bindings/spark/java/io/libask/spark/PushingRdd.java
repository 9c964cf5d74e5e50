package io.libask.spark;

import io.libask.spark.Metric.Meters;
import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import io.libask.spark.Protocol.Sequel;
import java.io.Serializable;
import java.util.function.Consumer;
import org.apache.spark.Partition;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.rdd.RDD;
import scala.Product2;
import scala.collection.Iterator;

/** The map stage. Its output is empty, unless the operation has fallen back to {@link Partials}. */
final class PushingRdd<T> extends RDD<Product2<Object, Object[]>> {
  private static final long serialVersionUID = 1;

  /** Puts all of a partition's records into the columns. */
  interface Encoder<T> extends Serializable {
    void encode(Iterator<T> records, Columns out);
  }

  /** Gives all of a partition's rows to a sink, as often as it is asked. */
  interface Source {
    void scan(Consumer<Columns> sink);
  }

  private final Plan plan;
  private final Encoder<T> encoder;
  private final Meters meters;

  PushingRdd(RDD<T> input, Plan plan, Encoder<T> encoder, Meters meters) {
    super(input, Scala.tagOf(Product2.class));
    this.plan = plan;
    this.encoder = encoder;
    this.meters = meters;
  }

  private RDD<T> input() {
    return firstParent(Scala.tagOf(Object.class));
  }

  @Override
  public Partition[] getPartitions() {
    return input().partitions();
  }

  /** If its generation ends under it, a task reads its input again for the next. */
  @Override
  public Iterator<Product2<Object, Object[]>> compute(Partition split, TaskContext context) {
    long stage = (long)context.stageId() << Integer.SIZE | context.stageAttemptNumber();
    Source rows = sink -> {
      try (Columns columns = new Columns(plan.query(), sink)) {
        encoder.encode(input().iterator(split, context), columns);
        columns.flush();
      }
    };
    for (;;) {
      context.killTaskIfInterrupted();
      Message claim = new Party(plan, Protocol.NO_GENERATION)
                          .ask(Question.CLAIM, split.index(), context.taskAttemptId(), stage,
                               rows instanceof Spool);
      if (claim.is(Answer.STALE)) {
        throw new TaskKilledException("a later attempt of its stage has begun");
      } else if (claim.is(Answer.SPOOL)) {
        rows = new Spool(plan.query(), rows, context);
        continue;
      } else if (claim.is(Answer.NO)) {
        Partials partials = new Partials(plan, context);
        rows.scan(partials::add);
        return partials.forShuffle();
      }
      Fields fields = claim.fields();
      Party party = new Party(plan, fields.integer());
      if (Boolean.parseBoolean(fields.text()) ? push(party, rows, split, context)
                                              : follow(party, rows, split, context)) {
        return Scala.<Product2<Object, Object[]>>nil().iterator();
      }
    }
  }

  /** These two return whether the generation has the partition's rows. */
  private boolean push(Party party, Source rows, Partition split, TaskContext context) {
    long[] pushed = {0};
    Message reply;
    try {
      Agent agent = Agent.of(party);
      rows.scan(columns -> {
        pushed[0] += columns.count();
        agent.push(columns);
      });
      agent.awaitSender();
      agent.account();
      reply = party.ask(Question.FINISH, split.index(), context.taskAttemptId());
    } catch (Agent.Over over) {
      // In case the agent could not tell the driver.
      party.ask(Question.ABORT, Sequel.RETRY, "an executor's sender has ended");
      return false;
    } catch (Throwable error) {
      if (pushed[0] == 0) {
        party.ask(Question.RELEASE, split.index());
      } else {
        party.ask(Question.ABORT, Sequel.SPOOL, "map task " + split.index() + " failed: " + error);
      }
      throw error;
    }
    // A receiver's failure is cheaper here than in the next stage, which Spark tries only 4 times.
    if (reply.is(Answer.YES) && Boolean.parseBoolean(reply.fields().text())) {
      reply = party.await(() -> !context.isInterrupted(), Question.SEALED);
    }
    meters.add(Metric.PUSHED, reply.is(Answer.YES) ? pushed[0] : 0);
    return reply.is(Answer.YES);
  }

  /**
   * Another attempt has the claim. This one still reads the input, for the user's accumulators. If
   * it ended first, Spark would kill the other midway.
   */
  private boolean follow(Party party, Source rows, Partition split, TaskContext context) {
    rows.scan(columns -> {});
    long deadline = System.nanoTime() + plan.settings().timeout().toNanos();
    Message reply = party.await(()
                                    -> !context.isInterrupted() && System.nanoTime() - deadline < 0,
                                Question.FINISH, split.index(), context.taskAttemptId());
    context.killTaskIfInterrupted();
    if (reply.is(Answer.WAIT)) {
      party.ask(Question.ABORT, Sequel.SPOOL,
                "map task " + split.index() + " was overtaken by a speculative attempt");
    }
    return reply.is(Answer.YES);
  }
}
