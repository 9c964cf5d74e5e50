package io.libask.spark;

import java.util.UUID;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.memory.MemoryManager;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.storage.TempLocalBlockId;

/**
 * An agent's share of its executor's memory. It outlives tasks, so Spark is told of it as storage:
 * in the pool off the heap if there is one, and otherwise in the pool that Spark's own aggregation
 * would have drawn on. Through a switch, a sender keeps up to 64 MiB beyond its share to send
 * again, or 104 MiB with no combiner.
 */
final class Memory implements AutoCloseable {
  private static final long MIB = 1 << 20, LEAST = 32 * MIB, LEAST_OVERHEAD = 384 * MIB;
  /** To this executor's agents. The class's lock guards it. */
  private static long granted;

  /** Half of what other agents have left. Spark cannot take it back, and tasks need the rest. */
  final long limit;
  private final MemoryManager manager = SparkEnv.get().memoryManager();
  private final MemoryMode mode = manager.tungstenMemoryMode();
  private long charged;
  private boolean isClosed;

  Memory() {
    long pool = mode == MemoryMode.OFF_HEAP ? manager.maxOffHeapStorageMemory()
                                            : Math.min(manager.maxOnHeapStorageMemory(),
                                                       roomBesideHeap(SparkEnv.get().conf()));
    synchronized (Memory.class) {
      limit = Math.max((pool - granted) / 2, LEAST);
      granted += limit;
    }
  }

  /** YARN and Kubernetes end an executor that outgrows its overhead, half of which is the JVM's. */
  private static long roomBesideHeap(SparkConf conf) {
    if (conf.get("spark.master", "local").matches("(local|spark:).*")) {
      return Long.MAX_VALUE;
    }
    double usual = conf.getDouble("spark.executor.memoryOverheadFactor", 0.1) *
                   conf.getSizeAsMb("spark.executor.memory", "1g");
    String otherwise = Math.max((long)usual, LEAST_OVERHEAD / MIB) + "m";
    return conf.getSizeAsMb("spark.executor.memoryOverhead", otherwise) * MIB / 2;
  }

  /** If Spark has no room just now, the next call tries again. */
  synchronized void raiseTo(long bytes) {
    if (!isClosed && bytes > charged &&
        manager.acquireStorageMemory(new TempLocalBlockId(new UUID(0, 0)), bytes - charged, mode)) {
      charged = bytes;
    }
  }

  @Override
  public synchronized void close() {
    isClosed = true;
    manager.releaseStorageMemory(charged, mode);
    synchronized (Memory.class) {
      granted -= limit;
    }
  }
}
