package io.libask.spark;

import static io.libask.spark.Protocol.message;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Question;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.SparkEnv;
import org.apache.spark.scheduler.MapStatus;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import scala.Option;

/**
 * The driver's record of one run through libask. What a switch has added stays added, so the run
 * is sealed whole or aborted whole. Once it is aborted, all work goes through Spark's shuffle.
 */
final class Generation {
  private static final Logger LOG = LoggerFactory.getLogger(Ask.class);
  private static final long LEAST_PATIENCE = 5 * Party.RENEWAL.toNanos();

  private record Receiver(String address, String host, String executor) {}

  private record Worker(String executor, long heardAt) {}

  private final Plan plan;
  private final int shuffleId;
  private final SparkEnv env;
  private final Receiver[] receivers;
  private final String[][] seals;
  private final String[] claimants;
  private final BitSet finished = new BitSet();
  /** The receivers and the map attempts whose work is under way, by party. */
  private final Map<String, Worker> workers = new HashMap<>();
  /** The attempts whose tuples are not in their output. */
  private final Set<Long> hollowAttempts = new HashSet<>();
  private String mapStage;
  private int offered, sealed;
  private boolean hasNulls, isAborted;

  Generation(Plan plan, int shuffleId, SparkEnv env) {
    this.plan = plan;
    this.shuffleId = shuffleId;
    this.env = env;
    receivers = new Receiver[plan.partitions()];
    seals = new String[plan.partitions()][];
    claimants = new String[plan.maps()];
  }

  synchronized String[] answer(Question question, String party, String executor, String[] fields) {
    workers.computeIfPresent(party, (name, old) -> new Worker(executor, System.nanoTime()));
    if (question == Question.ABORT) {
      abort(fields[0]);
    }
    if (isAborted) {
      return message(Answer.NO);
    }
    switch (question) {
    case OFFER:
      return offer(party, Integer.parseInt(fields[0]),
                   new Receiver(fields[1], fields[2], executor));
    case SEAL:
      return seal(party, Integer.parseInt(fields[0]), fields);
    case CLAIM:
      return claim(party, executor, Integer.parseInt(fields[0]), fields[1]);
    case FINISH:
      return finish(party, Integer.parseInt(fields[0]), Long.parseLong(fields[1]),
                    Boolean.parseBoolean(fields[2]));
    case READ:
      return read(Integer.parseInt(fields[0]));
    default:
      return message(Answer.YES);
    }
  }

  private String[] offer(String party, int partition, Receiver receiver) {
    if (receivers[partition] != null) {
      return message(Answer.NO);
    }
    receivers[partition] = receiver;
    offered++;
    workers.put(party, new Worker(receiver.executor(), System.nanoTime()));
    return message(Answer.YES);
  }

  private String[] claim(String party, String executor, int map, String stage) {
    if (offered < receivers.length) {
      abort("a map task began before all receivers had");
      return message(Answer.NO);
    }
    mapStage = mapStage == null ? stage : mapStage;
    if (!mapStage.equals(stage)) {
      // Spark may have divided the input anew, and then takes back all outputs. We cannot.
      abort("Spark ran its map stage again");
      return message(Answer.NO);
    }
    if (claimants[map] != null) {
      return message(Answer.WAIT);
    }
    claimants[map] = party;
    workers.put(party, new Worker(executor, System.nanoTime()));
    return message(
        Answer.YES,
        Arrays.stream(receivers).map(Receiver::address).collect(Collectors.joining(",")));
  }

  private String[] finish(String party, int map, long attempt, boolean hadNulls) {
    if (party.equals(claimants[map])) {
      workers.remove(party);
      finished.set(map);
    } else if (!finished.get(map)) {
      return waitUnlessSilent();
    }
    hasNulls |= hadNulls;
    hollowAttempts.add(attempt);
    return message(Answer.YES);
  }

  private String[] seal(String party, int partition, String[] figures) {
    workers.remove(party);
    seals[partition] = figures;
    sealed++;
    return message(Answer.YES);
  }

  private String[] read(int partition) {
    if (sealed < seals.length) {
      return waitUnlessSilent();
    }
    String[] seal = seals[partition];
    return message(Answer.YES, hasNulls, seal[1], seal[2], seal[3]);
  }

  /**
   * Spark takes minutes to give up on a frozen executor, and its news of a dead one can be lost.
   */
  private String[] waitUnlessSilent() {
    long patience = Math.max(plan.settings().timeout().toNanos(), LEAST_PATIENCE);
    for (Worker worker : workers.values()) {
      if (System.nanoTime() - worker.heardAt() > patience) {
        abort("executor " + worker.executor() + " fell silent");
        return message(Answer.NO);
      }
    }
    return message(Answer.WAIT);
  }

  synchronized void loseExecutor(String executor) {
    if (workers.values().stream().anyMatch(worker -> worker.executor().equals(executor)) ||
        Arrays.stream(receivers).anyMatch(
            each -> each != null && each.executor().equals(executor))) {
      abort("executor " + executor + " was lost");
    }
  }

  /** No job needs it any more, so its receivers must not wait. */
  synchronized void abandon() {
    if (sealed < seals.length) {
      abort("its job failed or was cancelled");
    }
  }

  /** Its RDD is gone. */
  synchronized void discard() {
    isAborted = true;
    removeBlocks(env, plan.id());
  }

  /** Repeating it forgets the hollow outputs that Spark has heard of since. */
  synchronized void abort(String reason) {
    if (!isAborted) {
      LOG.warn("{} goes through Spark's own shuffle from now on: {}", plan.name(), reason);
      discard();
      workers.clear();
    }
    MapOutputTrackerMaster tracker = (MapOutputTrackerMaster)env.mapOutputTracker();
    Option<ShuffleStatus> shuffle = tracker.shuffleStatuses().get(shuffleId);
    MapStatus[] outputs = shuffle.isEmpty()
                              ? new MapStatus[0]
                              : shuffle.get().withMapStatuses(statuses -> statuses.clone());
    for (int map = 0; map < outputs.length; map++) {
      if (outputs[map] != null && hollowAttempts.contains(outputs[map].mapId())) {
        tracker.unregisterMapOutput(shuffleId, map, outputs[map].location());
      }
    }
  }

  static void removeBlocks(SparkEnv env, int id) {
    if (!env.isStopped()) {
      env.blockManager().master().removeRdd(id, false);
    }
  }

  synchronized List<String> locationsOf(int partition) {
    Receiver receiver = isAborted ? null : receivers[partition];
    return receiver == null ? List.of()
                            : List.of("executor_" + receiver.host() + "_" + receiver.executor());
  }
}
