package io.libask.spark;

import io.libask.Task;
import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Question;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.util.RpcUtils;
import org.apache.spark.util.ThreadUtils;

/** A task attempt, as it talks to its generation in the driver. */
final class Party {
  static final Duration RENEWAL = Duration.ofSeconds(1);
  private static final long LONGEST_PAUSE_MS = 100;
  private static final ScheduledExecutorService RENEWER =
      ThreadUtils.newDaemonSingleThreadScheduledExecutor("libask-renewer");

  record Reply(Answer answer, String[] fields) {
    boolean isYes() {
      return answer == Answer.YES;
    }
  }

  private final Object[] identity;
  private final RpcEndpointRef driver;

  Party(Plan plan, TaskContext context) {
    SparkEnv env = SparkEnv.get();
    identity = new Object[] {plan.id(), context.taskAttemptId(), env.executorId()};
    driver = RpcUtils.makeDriverRef(Protocol.ENDPOINT, env.conf(), env.rpcEnv());
  }

  Reply ask(Question question, Object... fields) {
    Object[] all = Stream.concat(Stream.of(identity), Stream.of(fields)).toArray();
    String[] reply = driver.askSync(Protocol.message(question, all), Scala.tagOf(String[].class));
    return new Reply(Answer.valueOf(reply[0]), Arrays.copyOfRange(reply, 1, reply.length));
  }

  /** Asks again while the answer is to wait, for at most `patience`. */
  Reply await(TaskContext context, Duration patience, Question question, Object... fields) {
    long start = System.nanoTime();
    for (;;) {
      Reply reply = ask(question, fields);
      Duration waited = Duration.ofNanos(System.nanoTime() - start);
      if (reply.answer() != Answer.WAIT || waited.compareTo(patience) > 0) {
        return reply;
      }
      context.killTaskIfInterrupted();
      try {
        Thread.sleep(Math.min(2 + waited.toMillis() / 16, LONGEST_PAUSE_MS));
      } catch (InterruptedException killed) {
        throw Scala.raise(killed);
      }
    }
  }

  /** The driver hears of it even if this thread was interrupted. */
  void abort(String reason) {
    boolean wasInterrupted = Thread.interrupted();
    try {
      ask(Question.ABORT, reason);
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /**
   * Until the future is cancelled, shows that this party lives, and ends a task that nobody needs.
   */
  Future<?> renew(Task task, BooleanSupplier isKilled) {
    Runnable renewal = () -> {
      try {
        if (isKilled.getAsBoolean() || !ask(Question.RENEW).isYes()) {
          task.cancel("Spark no longer needs it");
        }
      } catch (Exception error) {
        task.cancel("Spark's driver is out of reach: " + error.getMessage());
      }
    };
    return RENEWER.scheduleWithFixedDelay(renewal, RENEWAL.toMillis(), RENEWAL.toMillis(),
                                          TimeUnit.MILLISECONDS);
  }
}
