package io.libask.spark;

import io.libask.AskException;
import io.libask.Stats;
import io.libask.Task;
import io.libask.TaskOptions;
import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import io.libask.spark.Protocol.Sequel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext$;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.ThreadUtils;
import org.apache.spark.util.Utils;
import org.slf4j.LoggerFactory;

/**
 * An executor's part in a generation: one sender, which all of its map tasks share, and perhaps a
 * receiver. It outlives those tasks, and ends once it has stored its totals.
 */
final class Agent {
  /** Map tasks may be queued for any time. An agent that is not needed hears so from the driver. */
  private static final Duration FOR_EVER = Duration.ofDays(3650);
  /** These bound the senders, since each attempt at a map task may bring another executor. */
  private static final int ATTEMPTS = 4, MOST_SENDERS = 1 << 14;
  private static final long KEYS_A_THREAD = 1 << 14;
  /** With buffers and queues, an executor then holds about 256 MiB beside its totals. */
  private static final long LARGEST_COMBINER = 224 << 20;
  private static final Executor THREADS = ThreadUtils.newDaemonCachedThreadPool("libask-agent");
  private static final Map<String, Agent> RUNNING = new ConcurrentHashMap<>();

  /** The generation is over, and the driver knows. */
  static final class Over extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  private final Plan plan;
  private final Party party;
  private final Memory memory = new Memory();
  private final int cores = coresOf(SparkEnv.get().conf());
  private final CompletableFuture<Task> opening = new CompletableFuture<>();
  private volatile Task sender, receiver;
  private volatile boolean isOver, hasPushed;

  private Agent(Party party) {
    this.party = party;
    plan = party.plan();
  }

  static Agent of(Party party) {
    String name = party.plan().run() + party.generation();
    return RUNNING.computeIfAbsent(name, absent -> {
      Agent agent = new Agent(party);
      THREADS.execute(agent::watch);
      CompletableFuture.runAsync(agent::work, THREADS)
          .whenCompleteAsync((nothing, error) -> RUNNING.remove(name), THREADS);
      return agent;
    });
  }

  private static int coresOf(SparkConf conf) {
    int local = SparkContext$.MODULE$.numDriverCores(conf.get("spark.master", ""));
    int machine = Runtime.getRuntime().availableProcessors();
    return Math.min(local > 0 ? local : conf.getInt("spark.executor.cores", machine),
                    Math.min(machine, 256));
  }

  /** Throws {@link Over}, or what must fail the job. */
  Task awaitSender() {
    try {
      return opening.join();
    } catch (CompletionException error) {
      throw Scala.raise(error.getCause());
    }
  }

  void push(Columns columns) {
    Task task = awaitSender();
    try {
      columns.pushTo(task);
    } catch (AskException | IllegalStateException error) {
      abort(error);
      throw new Over();
    }
    if (!hasPushed) {
      hasPushed = true;
    }
  }

  /** Tells Spark what libask holds. */
  void account() {
    try {
      memory.raiseTo(heldBy(sender) + heldBy(receiver));
    } catch (IllegalStateException closed) {
      return;
    }
  }

  private static long heldBy(Task task) {
    return task == null ? 0 : task.stats().memory;
  }

  private void watch() {
    try {
      party.await(() -> {
        account();
        return !isOver;
      }, Question.WATCH);
    } catch (Exception unheard) {
      LoggerFactory.getLogger(Ask.class).info("{} cannot reach the driver", plan.name(), unheard);
    }
    isOver = true;
    for (Task task : new Task[] {sender, receiver}) {
      if (task != null) {
        task.cancel("Spark no longer needs it");
      }
    }
  }

  private Fields await(Question question, Object... fields) {
    Message reply = party.await(() -> !isOver, question, fields);
    if (!reply.is(Answer.YES) || isOver && question != Question.DONE) {
      throw new Over();
    }
    return reply.fields();
  }

  private void work() {
    try (memory) {
      Blocks blocks = new Blocks(party);
      try {
        blocks.holdExecutor();
        open();
        await(Question.DONE, finish(await(Question.END).integer(), blocks));
      } catch (Throwable error) {
        blocks.removeOwn();
        // A backend's name is binding, so the job must not succeed without it.
        if (receiver == null && plan.settings().namesBackend() &&
            error instanceof AskException own && own.status() != AskException.Status.MEMORY) {
          party.ask(Question.ABORT, Sequel.RESTART, own.getMessage());
          opening.completeExceptionally(error);
        } else if (!(error instanceof Over)) {
          abort(error instanceof CompletionException ? error.getCause() : error);
        }
      } finally {
        isOver = true;
        opening.completeExceptionally(new Over());
        close(sender);
        close(receiver);
      }
    }
  }

  private static void close(Task task) {
    if (task != null) {
      task.close();
    }
  }

  private void open() {
    Fields role = await(Question.ROLE);
    int receivers = role.integer(), index = role.integer();
    Settings settings = plan.settings();
    SparkEnv env = SparkEnv.get();
    BlockManagerId self = env.blockManager().blockManagerId();
    long combiner = settings.combinerMemory() > 0 ? settings.combinerMemory()
                                                  : Math.min(memory.limit / 2, LARGEST_COMBINER);
    // A receiver spills at half of its limit, and seldom needs more than two thirds.
    long limit = settings.memoryLimit() > 0
                     ? settings.memoryLimit()
                     : Math.max(memory.limit - combiner, memory.limit / 2) / 2 * 3;
    if (index >= 0) {
      TaskOptions own = plan.options(party.generation())
                            .listen(self.host() + ":0")
                            .senders((int)Math.min((long)ATTEMPTS * plan.maps(), MOST_SENDERS))
                            .partition(index, receivers)
                            .threads(cores)
                            .wideSums(true)
                            .memoryLimit(limit)
                            .openInBackground(!settings.namesBackend())
                            .joinTimeout(FOR_EVER);
      // libask does not encrypt what it spills, and Spark's shuffle does.
      boolean maySpill = !env.serializerManager().encryptionEnabled();
      receiver = Task.open(maySpill ? own.spillDir(Utils.getLocalDir(env.conf())) : own);
    }
    String address = receiver == null ? "" : receiver.address();
    TaskOptions options = plan.options(party.generation())
                              .to(await(Question.OFFER, address, self.host(), self.port()).text())
                              .combinerMemory(combiner);
    // An executor's own share stays in it, unless nothing would then cross the user's switch.
    boolean isApart = receiver == null || (receivers == 1 && !settings.switchAddress().isEmpty());
    sender = isApart ? Task.open(options) : receiver.openBeside(options);
    opening.complete(sender);
  }

  /** Returns the fields of DONE. */
  private Object[] finish(int senders, Blocks blocks) {
    if (receiver != null) {
      receiver.settleSenders(senders);
    }
    inParallel(cores, thread -> sender.await());
    Stats sent = sender.stats(), received = receiver == null ? null : receiver.stats();
    List<Object> fields = new ArrayList<>();
    fields.add(sent.tuplesSent);
    fields.add(received == null
                   ? 0
                   : received.tuplesSent - received.tuplesForwarded - received.cellsDrained);
    fields.add(sent.bytesSent);
    fields.add(sent.memory + heldBy(receiver));
    if (received != null) {
      long keys = received.keys;
      int threads = (int)Math.min(cores, keys / KEYS_A_THREAD + 1);
      inParallel(threads, thread -> {
        long first = keys * thread / threads;
        blocks.write(receiver, first, keys * (thread + 1) / threads - first, threads);
      });
      fields.addAll(blocks.counts());
    }
    return fields.toArray();
  }

  private static void inParallel(int threads, IntConsumer job) {
    CompletableFuture
        .allOf(
            IntStream.range(0, threads)
                .mapToObj(thread -> CompletableFuture.runAsync(() -> job.accept(thread), THREADS))
                .toArray(CompletableFuture<?>[] ::new))
        .join();
  }

  private void abort(Throwable error) {
    if (isOver) {
      return;
    }
    Throwable cause = error;
    try {
      if (receiver != null && error instanceof AskException own &&
          own.status() == AskException.Status.PEER) {
        receiver.test();
      }
    } catch (AskException | IllegalStateException receivers) {
      cause = receivers;
    }
    party.ask(Question.ABORT, cause instanceof AskException own ? sequelOf(own) : Sequel.RETRY,
              "on executor " + SparkEnv.get().executorId() + ", " + cause.getMessage());
  }

  private Sequel sequelOf(AskException error) {
    switch (error.status()) {
    case PEER:
    case SWITCH:
    case CORRUPT:
    case CANCELLED:
      return Sequel.RETRY;
    case REFUSED:
      return Sequel.STAND_ASIDE;
    case SYSTEM:
      return sender == null ? Sequel.STAND_ASIDE : Sequel.FALL_BACK;
    case TIMEOUT:
      return hasPushed ? Sequel.RETRY : Sequel.STAND_ASIDE;
    default:
      return Sequel.FALL_BACK;
    }
  }
}
