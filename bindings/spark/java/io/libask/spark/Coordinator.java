package io.libask.spark;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Question;
import java.lang.ref.Cleaner;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.rdd.RDD;
import org.apache.spark.rpc.IsolatedThreadSafeRpcEndpoint;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.scheduler.JobFailed;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import scala.PartialFunction;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/** The driver's part: it passes executors' questions and Spark's events on to the generations. */
final class Coordinator extends SparkListener implements IsolatedThreadSafeRpcEndpoint {
  private static final Cleaner CLEANER = Cleaner.create();
  private static Coordinator current;

  private final SparkEnv env;
  private final Map<Integer, Generation> byId = new ConcurrentHashMap<>();
  private final Map<Integer, Generation> byRdd = new ConcurrentHashMap<>();
  /** Only Spark's listener thread uses this. */
  private final Map<Integer, Set<Generation>> byJob = new HashMap<>();

  private Coordinator(SparkEnv env) {
    this.env = env;
  }

  static synchronized Coordinator of(SparkContext spark) {
    if (current == null || current.env != spark.env()) {
      current = new Coordinator(spark.env());
      current.rpcEnv().setupEndpoint(Protocol.ENDPOINT, current);
      spark.addSparkListener(current);
    }
    return current;
  }

  /** The generation lives as long as the RDD of its result. */
  void add(int id, Generation generation, RDD<?> result) {
    int rddId = result.id();
    byId.put(id, generation);
    byRdd.put(rddId, generation);
    CLEANER.register(result, () -> {
      byId.remove(id);
      byRdd.remove(rddId).discard();
    });
  }

  private String[] answer(String[] message) {
    Question question = Question.valueOf(message[0]);
    int id = Integer.parseInt(message[1]);
    Generation generation = byId.get(id);
    String[] reply = generation == null
                         ? Protocol.message(Answer.NO)
                         : generation.answer(question, message[2], message[3],
                                             Arrays.copyOfRange(message, 4, message.length));
    // A receiver ends with one of these, and may have stored blocks since its generation ended.
    if ((question == Question.SEAL || question == Question.ABORT) &&
        Answer.valueOf(reply[0]) == Answer.NO) {
      Generation.removeBlocks(env, id);
    }
    return reply;
  }

  @Override
  public RpcEnv rpcEnv() {
    return env.rpcEnv();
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
        caller.reply(answer((String[])message));
        return BoxedUnit.UNIT;
      }
    };
  }

  @Override
  public void onJobStart(SparkListenerJobStart start) {
    Set<Generation> needed = new HashSet<>();
    start.stageInfos().foreach(stage -> {
      stage.rddInfos().foreach(rdd -> needed.add(byRdd.get(rdd.id())));
      return null;
    });
    needed.remove(null);
    byJob.put(start.jobId(), needed);
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd end) {
    Set<Generation> needed = byJob.remove(end.jobId());
    if (needed != null && end.jobResult() instanceof JobFailed) {
      byJob.values().forEach(needed::removeAll);
      needed.forEach(Generation::abandon);
    }
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved removed) {
    byId.values().forEach(generation -> generation.loseExecutor(removed.executorId()));
  }
}
