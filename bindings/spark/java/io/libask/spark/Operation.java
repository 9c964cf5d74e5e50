package io.libask.spark;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import io.libask.spark.Protocol.Sequel;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.TaskSetManager;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/**
 * The driver's record of one aggregation. What has been added up cannot be taken out again, so a
 * fault ends the whole generation. Another follows, and after a few, Spark's own shuffle.
 * Once a map attempt has failed midway, later ones write a {@link Spool} first, so that a further
 * failure costs only that task.
 */
final class Operation {
  private static final Logger LOG = LoggerFactory.getLogger(Ask.class);
  private static final int MOST_FAILURES = 3;

  private final Coordinator coordinator;
  private final SparkContext spark;
  private final Plan plan;
  private final int shuffleId;
  private final boolean isIndeterminate;
  /** The map attempts whose tuples went to a generation that is over. */
  private final Set<Long> staleAttempts = new HashSet<>();
  private Generation current; // Or null.
  private long newestStage = -1;
  private int failures, executorsAtRestart;
  private boolean spools, usesShuffle, isInUse;

  Operation(SparkContext spark, Plan plan, int shuffleId, boolean isIndeterminate) {
    coordinator = Coordinator.of(spark);
    this.spark = spark;
    this.plan = plan;
    this.shuffleId = shuffleId;
    this.isIndeterminate = isIndeterminate;
  }

  Message answer(Question question, Fields fields, long askedAt) {
    int generation = fields.integer();
    String executor = fields.text();
    boolean isCurrent = current != null && current.id == generation;
    if (question == Question.CLAIM) {
      return claim(executor, fields.integer(), fields.number(), fields.number(),
                   Boolean.parseBoolean(fields.text()));
    } else if (question == Question.READ) {
      return read(fields.integer());
    } else if (question == Question.ABORT) {
      Sequel sequel = Sequel.valueOf(fields.text());
      // The news of a cause may come after that of its echo in another executor.
      boolean isCause = sequel.isForGood() && !usesShuffle && !isSealed();
      if (isCurrent || isCause) {
        abort(sequel, fields.text());
      }
      coordinator.forgetStaleOutputs();
      return Message.of(Answer.NO);
    }
    return isCurrent ? current.answer(question, executor, fields, askedAt) : Message.of(Answer.NO);
  }

  private boolean isSealed() {
    return current != null && current.isSealed();
  }

  private Message claim(String executor, int map, long attempt, long stage, boolean hasSpooled) {
    staleAttempts.remove(attempt); // It is starting over.
    if (usesShuffle) {
      return Message.of(Answer.NO);
    } else if (stage < newestStage) {
      return Message.of(Answer.STALE);
    } else if (spools && !hasSpooled) {
      return Message.of(Answer.SPOOL);
    }
    // Spark may have divided the input anew, and then takes back all outputs.
    if (current != null &&
        (isIndeterminate ? stage > newestStage : current.wasClaimedBefore(map, stage))) {
      abort(Sequel.RESTART, "Spark ran its map stage again");
    } else if (current != null && current.isOutgrown(executorsAtRestart)) {
      executorsAtRestart = current.executors();
      abort(Sequel.RESTART, "there are now many more executors than receivers");
    }
    newestStage = stage;
    current = current != null ? current : new Generation(spark.newRddId(), plan);
    return Message.of(Answer.YES, current.id,
                      current.claim(executor, map, attempt, stage, tasksRunningWith(attempt)));
  }

  private int tasksRunningWith(long attempt) {
    TaskSetManager tasks = spark.taskScheduler() instanceof TaskSchedulerImpl scheduler
                               ? scheduler.taskIdToTaskSetManager().get(attempt)
                               : null;
    return tasks == null ? 1 : tasks.runningTasks();
  }

  private Message read(int partition) {
    if (isSealed() && current.hasLost(partition)) {
      abort(Sequel.RETRY, "an executor was lost with its stored totals");
    }
    if (usesShuffle) {
      return Message.of(Answer.NO);
    } else if (current == null || !current.hasAllMaps()) {
      return Message.of(Answer.STALE);
    }
    return current.read(partition);
  }

  /**
   * Spark takes minutes to give up on a frozen executor, and its news of a dead one can be lost.
   */
  void checkSilence() {
    String executor = current == null ? null : current.silentExecutor();
    if (executor != null) {
      abort(Sequel.RETRY, "executor " + executor + " fell silent");
    }
  }

  /** The totals of a sealed generation may have been read already, or never be needed again. */
  void loseExecutor(String executor) {
    if (current == null || !current.lose(executor)) {
      return;
    } else if (!isSealed()) {
      abort(Sequel.RETRY, "executor " + executor + " was lost");
    } else if (!isInUse) {
      discard();
    }
  }

  void enter() {
    isInUse = true;
  }

  /** No job needs it any more. */
  void leave(boolean hasFailed) {
    isInUse = false;
    failures = 0;
    if (current != null && hasFailed && !isSealed()) {
      abort(Sequel.RESTART, "its job failed or was cancelled");
    } else if (current != null && current.hasLostAny()) {
      discard();
    } else if (current != null) {
      Blocks.releaseExecutors(spark, current.id);
    }
  }

  void discard() {
    if (current != null) {
      staleAttempts.addAll(current.attempts);
      Blocks.remove(spark, current.id);
      current = null;
    }
    forgetStaleOutputs();
  }

  void useShuffle() {
    usesShuffle = true;
  }

  void abort(Sequel sequel, String reason) {
    spools |= sequel == Sequel.SPOOL;
    failures += sequel == Sequel.RESTART ? 0 : 1;
    usesShuffle = failures >= MOST_FAILURES || sequel.isForGood();
    LOG.warn("{} {}: {}", plan.name(),
             usesShuffle ? "goes through Spark's own shuffle from now on" : "starts again", reason);
    if (sequel == Sequel.STAND_ASIDE) {
      coordinator.standAside(reason);
    }
    discard();
  }

  /** So that Spark runs those tasks again. It may hear of more of them later. */
  void forgetStaleOutputs() {
    if (staleAttempts.isEmpty()) {
      return;
    }
    MapOutputTrackerMaster tracker = (MapOutputTrackerMaster)spark.env().mapOutputTracker();
    Option<ShuffleStatus> shuffle = tracker.shuffleStatuses().get(shuffleId);
    MapStatus[] outputs = shuffle.isEmpty()
                              ? new MapStatus[0]
                              : shuffle.get().withMapStatuses(statuses -> statuses.clone());
    for (int map = 0; map < outputs.length; map++) {
      if (outputs[map] != null && staleAttempts.contains(outputs[map].mapId())) {
        tracker.unregisterMapOutput(shuffleId, map, outputs[map].location());
      }
    }
  }

  List<String> locationsOf(int partition) {
    synchronized (coordinator) {
      return current == null ? List.of() : current.locationsOf(partition);
    }
  }
}
