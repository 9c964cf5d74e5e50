package io.libask.spark;

import io.libask.spark.Protocol.Answer;
import io.libask.spark.Protocol.Fields;
import io.libask.spark.Protocol.Message;
import io.libask.spark.Protocol.Question;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * The driver's record of one run through libask. Each executor that runs a map task has a sender,
 * and those of the first wave have the receivers.
 */
final class Generation {
  private static final long LEAST_PATIENCE = 10 * Coordinator.LONGEST_HOLD.toNanos();
  private static final long WAIT_FOR_FIRST_WAVE = Duration.ofSeconds(2).toNanos();
  private static final int OUTGROWN_AT = 4;

  private record Claim(long attempt, long stage) {}

  private static final class Member {
    final String executor;
    long heardAt = System.nanoTime();
    String address, host;
    int port;
    boolean hasRole, isLost;
    int[] blocks; // For each partition, once it is done.

    Member(String executor) {
      this.executor = executor;
    }
  }

  /** Also the RDD id of its blocks. */
  final int id;
  /** Those that have ended with an empty output, which stands for their part in this. */
  final List<Long> attempts = new ArrayList<>();
  private final Plan plan;
  private final long beganAt = System.nanoTime();
  private final Map<Integer, Claim> claims = new HashMap<>();
  private final BitSet finished = new BitSet();
  private final Map<String, Member> members = new LinkedHashMap<>();
  private final long[] figures = new long[Metric.OF_AGENTS.size()];
  private List<Member> receivers = List.of();
  private int firstWave, offered, done;

  Generation(int id, Plan plan) {
    this.id = id;
    this.plan = plan;
  }

  /** Returns whether this attempt is the one to push. */
  boolean claim(String executor, int map, long attempt, long stage, int running) {
    firstWave = running;
    boolean isFirst = claims.putIfAbsent(map, new Claim(attempt, stage)) == null;
    if (isFirst) {
      members.computeIfAbsent(executor, Member::new);
    }
    return isFirst;
  }

  boolean wasClaimedBefore(int map, long stage) {
    return claims.containsKey(map) && claims.get(map).stage() < stage;
  }

  int executors() {
    return members.size();
  }

  /**
   * As when executors are allocated on demand. Starting again then loses little. It must also have
   * grown beyond the executors of an `earlier` restart, or restarts might never end.
   */
  boolean isOutgrown(int earlier) {
    return !receivers.isEmpty() &&
        Math.min(members.size(), plan.partitions()) >=
            OUTGROWN_AT * Math.max(receivers.size(), earlier) &&
        finished.cardinality() < plan.maps() / OUTGROWN_AT;
  }

  Message answer(Question question, String executor, Fields fields, long askedAt) {
    Member member = members.get(executor);
    switch (question) {
    case FINISH:
      return finish(fields.integer(), fields.number());
    case SEALED:
      return Message.of(isSealed() ? Answer.YES : Answer.WAIT);
    case RELEASE:
      int map = fields.integer();
      if (!finished.get(map)) {
        claims.remove(map);
      }
      return Message.of(Answer.YES);
    case ROLE:
      return role(member);
    case OFFER:
      return offer(member, fields);
    case END:
      return hasAllMaps() ? Message.of(Answer.YES, members.size()) : Message.of(Answer.WAIT);
    case DONE:
      return noteDone(member, fields);
    default:
      member.heardAt = askedAt;
      return Message.of(member.blocks == null ? Answer.WAIT : Answer.YES);
    }
  }

  private Message finish(int map, long attempt) {
    Claim claim = claims.get(map);
    if (claim != null && claim.attempt() == attempt) {
      finished.set(map);
    } else if (!finished.get(map)) {
      return Message.of(claim == null ? Answer.NO : Answer.WAIT);
    }
    attempts.add(attempt);
    return Message.of(Answer.YES, hasAllMaps());
  }

  private Message role(Member member) {
    if (member.hasRole) {
      return Message.of(Answer.NO); // Its first agent has ended, and what that held is gone.
    } else if (receivers.isEmpty()) {
      if (claims.size() < Math.min(firstWave, plan.maps()) && members.size() < plan.partitions() &&
          System.nanoTime() - beganAt < WAIT_FOR_FIRST_WAVE) {
        return Message.of(Answer.WAIT);
      }
      receivers = members.values().stream().limit(plan.partitions()).toList();
    }
    member.hasRole = true;
    return Message.of(Answer.YES, receivers.size(), receivers.indexOf(member));
  }

  private Message offer(Member member, Fields fields) {
    if (member.address == null) {
      member.address = fields.text();
      member.host = fields.text();
      member.port = fields.integer();
      offered += member.address.isEmpty() ? 0 : 1;
    }
    if (offered < receivers.size()) {
      return Message.of(Answer.WAIT);
    }
    return Message.of(
        Answer.YES, receivers.stream().map(each -> each.address).collect(Collectors.joining(",")));
  }

  private Message noteDone(Member member, Fields fields) {
    for (int i = 0; i < figures.length; i++) {
      figures[i] += fields.number();
    }
    member.blocks = new int[plan.partitions()];
    for (int partition = 0; fields.hasMore(); partition++) {
      member.blocks[partition] = fields.integer();
    }
    done++;
    return Message.of(Answer.YES);
  }

  boolean hasAllMaps() {
    return finished.cardinality() == plan.maps();
  }

  boolean isSealed() {
    return done == members.size();
  }

  Message read(int partition) {
    if (!isSealed()) {
      return Message.of(Answer.WAIT);
    }
    Message reply = Message.of(Answer.YES, id);
    for (long figure : figures) {
      reply = reply.with(figure);
    }
    for (Member source : receivers) {
      if (source.blocks[partition] > 0) {
        reply = reply.with(source.executor, source.host, source.port, source.blocks[partition]);
      }
    }
    return reply;
  }

  /** Or null. */
  String silentExecutor() {
    long patience = Math.max(plan.settings().timeout().toNanos(), LEAST_PATIENCE);
    for (Member member : members.values()) {
      if (member.blocks == null && System.nanoTime() - member.heardAt > patience) {
        return member.executor;
      }
    }
    return null;
  }

  /** Returns whether it needed that executor. */
  boolean lose(String executor) {
    Member member = members.get(executor);
    if (member != null) {
      member.isLost = member.blocks == null || receivers.contains(member);
    }
    return member != null && member.isLost;
  }

  boolean hasLostAny() {
    return receivers.stream().anyMatch(source -> source.isLost);
  }

  /** Only once it is sealed. */
  boolean hasLost(int partition) {
    return receivers.stream().anyMatch(source -> source.isLost && source.blocks[partition] > 0);
  }

  /** Receivers and partitions both own ranges of the keys' hash, in order. */
  List<String> locationsOf(int partition) {
    if (receivers.isEmpty() || offered < receivers.size()) {
      return List.of();
    }
    Member owner = receivers.get((2 * partition + 1) * receivers.size() / (2 * plan.partitions()));
    return List.of("executor_" + owner.host + "_" + owner.executor);
  }
}
