package io.libask.spark;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import java.lang.ref.Cleaner;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.rpc.IsolatedThreadSafeRpcEndpoint;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.LoggerFactory;
import scala.PartialFunction;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * The driver's part: it passes executors' questions and Spark's events on to the operations, all of
 * which its lock guards.
 */
final class Coordinator extends SparkListener implements IsolatedThreadSafeRpcEndpoint {
  /** An agent always has a question pending, so this is also the pace of its signs of life. */
  static final Duration LONGEST_HOLD = Duration.ofMillis(500);
  private static final Duration ASIDE_FOR = Duration.ofMinutes(10);
  private static final String OLD_PROTOCOL = "spark.shuffle.useOldFetchProtocol";
  private static final Cleaner CLEANER = Cleaner.create();
  private static Coordinator current;

  private record Pending(Message question, RpcCallContext caller, long since) {}

  private final SparkContext spark;
  private final ScheduledExecutorService timer =
      ThreadUtils.newDaemonSingleThreadScheduledExecutor("libask-timer");
  private final Map<Integer, Operation> operations = new HashMap<>(), byRdd = new HashMap<>();
  private final Map<Integer, Set<Operation>> byJob = new HashMap<>();
  private final List<Pending> held = new ArrayList<>();
  private String obstacle;
  private long obstacleSince;

  private Coordinator(SparkContext spark) {
    this.spark = spark;
  }

  static synchronized Coordinator of(SparkContext spark) {
    if (current == null || current.spark != spark) {
      current = new Coordinator(spark);
      long period = LONGEST_HOLD.toMillis() / 2;
      current.timer.scheduleWithFixedDelay(current::tick, period, period, TimeUnit.MILLISECONDS);
      current.rpcEnv().setupEndpoint(Protocol.ENDPOINT, current);
      spark.addSparkListener(current);
    }
    return current;
  }

  /** The operation lives as long as the RDD of its result. */
  synchronized void add(int id, Operation operation, RDD<?> result) {
    int rddId = result.id();
    operations.put(id, operation);
    byRdd.put(rddId, operation);
    CLEANER.register(result, () -> remove(id, rddId));
  }

  private synchronized void remove(int id, int rddId) {
    byRdd.remove(rddId);
    operations.remove(id).discard();
  }

  /**
   * Of all operations, since a stage that reads several has only a few attempts for all of them.
   */
  synchronized void forgetStaleOutputs() {
    operations.values().forEach(Operation::forgetStaleOutputs);
  }

  synchronized void standAside(String reason) {
    obstacle = reason;
    obstacleSince = System.nanoTime();
  }

  /** Why libask cannot run in this cluster, or lately could not; or null. */
  synchronized String obstacle() {
    if (hidesAttempts(spark)) {
      return OLD_PROTOCOL + " is set";
    }
    return System.nanoTime() - obstacleSince < ASIDE_FOR.toNanos() ? obstacle : null;
  }

  /**
   * Whether a map output fails to say which attempt made it, so that a stale one cannot be told.
   */
  static boolean hidesAttempts(SparkContext spark) {
    return spark.conf().getBoolean(OLD_PROTOCOL, false);
  }

  /** Returns whether it has answered. */
  private boolean answer(Pending pending) {
    Fields fields = pending.question().fields();
    Operation operation = operations.get(fields.integer());
    Message reply = operation == null
                        ? Message.of(Answer.NO)
                        : operation.answer(Question.valueOf(pending.question().words()[0]), fields,
                                           pending.since());
    if (reply.is(Answer.WAIT) && System.nanoTime() - pending.since() < LONGEST_HOLD.toNanos()) {
      return false;
    }
    pending.caller().reply(reply.words());
    return true;
  }

  private synchronized void hear(Pending pending) {
    boolean isAnswered = answer(pending);
    held.removeIf(this::answer);
    if (!isAnswered) {
      held.add(pending);
    }
  }

  private synchronized void tick() {
    try {
      operations.values().forEach(Operation::checkSilence);
      held.removeIf(this::answer);
    } catch (Exception error) { // Which would stop the timer for good.
      LoggerFactory.getLogger(Ask.class).warn("libask could not reach a part of Spark", error);
    }
  }

  @Override
  public RpcEnv rpcEnv() {
    return spark.env().rpcEnv();
  }

  @Override
  public void onStop() {
    timer.shutdown();
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext caller) {
    return new AbstractPartialFunction<>() {
      @Override
      public boolean isDefinedAt(Object message) {
        return message instanceof String[];
      }

      @Override
      public BoxedUnit apply(Object message) {
        hear(new Pending(new Message((String[])message), caller, System.nanoTime()));
        return BoxedUnit.UNIT;
      }
    };
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart start) {
    Set<Operation> needed = new HashSet<>();
    for (var stage : Scala.listOf(start.stageInfos())) {
      stage.rddInfos().foreach(rdd -> needed.add(byRdd.get(rdd.id())));
    }
    needed.remove(null);
    needed.forEach(Operation::enter);
    byJob.put(start.jobId(), needed);
  }

  @Override
  public synchronized void onJobEnd(SparkListenerJobEnd end) {
    Set<Operation> needed = byJob.remove(end.jobId());
    if (needed != null) {
      byJob.values().forEach(needed::removeAll);
      needed.forEach(operation -> operation.leave(end.jobResult() instanceof JobFailed));
    }
  }

  @Override
  public void onOtherEvent(SparkListenerEvent event) {
    if (event instanceof SparkListenerSQLExecutionEnd end) {
      Reuse.forget(end.executionId());
    }
  }

  @Override
  public synchronized void onExecutorRemoved(SparkListenerExecutorRemoved removed) {
    operations.values().forEach(operation -> operation.loseExecutor(removed.executorId()));
    held.removeIf(this::answer);
  }
}
