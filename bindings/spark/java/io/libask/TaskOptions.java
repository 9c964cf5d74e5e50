package io.libask;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The options of a task and of its context, which ask.h describes. What is not set comes from the
 * environment, or else has its default.
 */
public final class TaskOptions {
  private static final long ON = 1, OFF = 2, WIDE_SUMS = 3;

  private final byte[][] texts = new byte[Native.TEXTS][];
  private final long[] numbers = new long[Native.NUMBERS];

  public TaskOptions name(String name) {
    return text(Native.NAME, name);
  }

  public TaskOptions run(String id) {
    return text(Native.RUN, id);
  }

  /** Makes it a receiver at HOST:PORT. Port 0 picks a free one. */
  public TaskOptions listen(String address) {
    return text(Native.LISTEN, address);
  }

  /** Makes it a sender, to the HOST:PORT of each partition's receiver. */
  public TaskOptions to(String... addresses) {
    return text(Native.TO, String.join(",", List.of(addresses)));
  }

  public TaskOptions op(Op op) {
    return number(Native.OP, "op", op.ordinal() + 1);
  }

  /** With {@link #aggregates} or alone, makes it a task that takes and gives {@link Rows}. */
  public TaskOptions keys(String... names) {
    Stream<String> quoted = Stream.of(names).map(name -> '"' + name.replace("\"", "\"\"") + '"');
    return text(Native.KEYS, quoted.collect(Collectors.joining(",")));
  }

  /**
   * Each is count, or one of these with :COLUMN: count, sum, mean, min, max, approx_distinct, or a
   * percentile such as approx_p99. NAME= before one names it.
   */
  public TaskOptions aggregates(String... aggregates) {
    return text(Native.AGGREGATES, String.join(",", List.of(aggregates)));
  }

  /** A receiver of {@link Rows} then gives sums of integers as decimals, which hold 38 digits. */
  public TaskOptions wideSums(boolean areWide) {
    return number(Native.VALUE_TYPE, "wideSums", areWide ? WIDE_SUMS : 0);
  }

  public TaskOptions decimals(int count) {
    return number(Native.DECIMALS, "decimals", count);
  }

  public TaskOptions senders(int count) {
    return number(Native.SENDERS, "senders", count);
  }

  public TaskOptions rank(int rank) {
    return number(Native.RANK, "rank", rank).number(Native.HAS_RANK, "rank", 1);
  }

  /** The share of the keys that a receiver owns, from 0. */
  public TaskOptions partition(int partition, int partitions) {
    return number(Native.PARTITION, "partition", partition)
        .number(Native.PARTITIONS, "partitions", partitions);
  }

  /** A receiver's senders hear the verdict only after {@link Task#confirm}. */
  public TaskOptions deferVerdict(boolean defers) {
    return number(Native.DEFER_VERDICT, "deferVerdict", defers ? 1 : 0);
  }

  /** True by default. If false, opening waits for peers and switch, and no interrupt ends that. */
  public TaskOptions openInBackground(boolean inBackground) {
    return number(Native.WAITS_TO_OPEN, "openInBackground", inBackground ? 0 : 1);
  }

  public TaskOptions timeout(Duration time) {
    return time(Native.TIMEOUT, "timeout", time);
  }

  public TaskOptions joinTimeout(Duration time) {
    return time(Native.JOIN_TIMEOUT, "joinTimeout", time);
  }

  public TaskOptions deadline(Duration time) {
    return time(Native.DEADLINE, "deadline", time);
  }

  public TaskOptions memoryLimit(long bytes) {
    return number(Native.MEMORY_LIMIT, "memoryLimit", bytes);
  }

  /** Where a receiver goes on past its memory limit. */
  public TaskOptions spillDir(String directory) {
    return text(Native.SPILL_DIR, directory);
  }

  /** HOST:PORT of the `ask switch` near this sender, which merges for its neighbours. */
  public TaskOptions via(String address) {
    return text(Native.VIA, address);
  }

  /** HOST:PORT of `ask switch`, or "". With "", a backend that is named is embedded. */
  public TaskOptions switchAddress(String address) {
    return text(Native.SWITCH, address);
  }

  public TaskOptions layout(String layout) {
    return text(Native.LAYOUT, layout);
  }

  public TaskOptions cells(int count) {
    return number(Native.CELLS, "cells", count);
  }

  public TaskOptions combine(boolean combines) {
    return number(Native.COMBINE, "combine", combines ? ON : OFF);
  }

  public TaskOptions combinerMemory(long bytes) {
    return number(Native.COMBINER_MEMORY, "combinerMemory", bytes);
  }

  public TaskOptions replayMemory(long bytes) {
    return number(Native.REPLAY_MEMORY, "replayMemory", bytes);
  }

  /** How many merge at once in a receiver. */
  public TaskOptions threads(int count) {
    return number(Native.THREADS, "threads", count);
  }

  public TaskOptions backend(String name) {
    return text(Native.BACKEND, name);
  }

  public TaskOptions device(String device) {
    return text(Native.DEVICE, device);
  }

  public TaskOptions keyFile(String path) {
    return text(Native.KEY_FILE, path);
  }

  public synchronized TaskOptions secret(byte[] secret) {
    texts[Native.SECRET] = secret.clone();
    return number(Native.SECRET_SIZE, "secret", secret.length);
  }

  public TaskOptions insecure(boolean insecure) {
    return number(Native.INSECURE, "insecure", insecure ? 1 : 0);
  }

  private synchronized TaskOptions text(int index, String text) {
    if (text.indexOf(0) >= 0) {
      throw new IllegalArgumentException("an option has a NUL character in it");
    }
    texts[index] = Column.utf8(text);
    return this;
  }

  private synchronized TaskOptions number(int index, String name, long number) {
    if (number < 0) {
      throw new IllegalArgumentException(name + " is negative: " + number);
    }
    numbers[index] = number;
    return this;
  }

  /** Rounds up, since 0 would mean the default. */
  private TaskOptions time(int index, String name, Duration time) {
    if (time.isNegative()) {
      throw new IllegalArgumentException(name + " is negative: " + time);
    }
    return number(index, name, time.plusNanos(999_999).toMillis());
  }

  synchronized int open(long neighbour, long[] handle) {
    int[] places = new int[texts.length];
    int size = 1;
    for (int i = 0; i < texts.length; i++) {
      places[i] = texts[i] == null ? -1 : size;
      size += texts[i] == null ? 0 : texts[i].length + 1;
    }
    ByteBuffer bytes = ByteBuffer.allocateDirect(size);
    for (int i = 0; i < texts.length; i++) {
      if (texts[i] != null) {
        bytes.put(places[i], texts[i]);
      }
    }
    return Native.open(bytes, places, numbers, neighbour, handle);
  }
}
