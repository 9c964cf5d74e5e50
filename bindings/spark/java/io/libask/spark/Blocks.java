package io.libask.spark;

import io.libask.AskException;
import io.libask.Task;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.io.ChunkedByteBuffer;

/**
 * A receiver's totals, in files of Spark's block manager, which serves them to any executor. The
 * master is not told of them, or it would keep their executors for as long as it keeps a cache's.
 */
final class Blocks {
  /** Below the size from which a small heap's collector treats an array as huge. */
  private static final int LARGEST = 448 << 10, SMALLEST = 16 << 10, ALL_OPEN = 64 << 20;

  private final Party party;
  private final BlockManager manager = SparkEnv.get().blockManager();
  private final AtomicIntegerArray counts;

  Blocks(Party party) {
    this.party = party;
    counts = new AtomicIntegerArray(party.plan().partitions());
  }

  static BlockId idOf(Party party, int partition, int number) {
    int partitions = party.plan().partitions();
    return new RDDBlockId(party.generation(), Math.multiplyExact(number, partitions) + partition);
  }

  private static BlockId holdOf(int generation) {
    return new RDDBlockId(generation, Integer.MAX_VALUE);
  }

  private static boolean isDynamic(SparkConf conf) {
    return conf.getBoolean("spark.dynamicAllocation.enabled", false);
  }

  /**
   * Spark keeps an idle executor that has a cached block, so this stands for what an agent holds.
   */
  void holdExecutor() {
    if (isDynamic(manager.conf())) {
      manager.putBytes(holdOf(party.generation()), new ChunkedByteBuffer(ByteBuffer.allocate(1)),
                       StorageLevel.MEMORY_AND_DISK_SER(), true, Scala.tagOf(byte[].class));
    }
  }

  static void releaseExecutors(SparkContext spark, int generation) {
    if (isDynamic(spark.conf()) && !spark.isStopped()) {
      spark.env().blockManager().master().removeBlock(holdOf(generation));
    }
  }

  static void remove(SparkContext spark, int generation) {
    if (isDynamic(spark.conf()) && !spark.isStopped()) {
      spark.unpersistRDD(generation, false); // Whose event releases the executors too.
    } else if (!spark.isStopped()) {
      spark.env().blockManager().master().removeRdd(generation, false);
    }
  }

  /** For those that were stored after the driver had removed the rest. */
  void removeOwn() {
    if (manager.getStatus(holdOf(party.generation())).isDefined()) {
      manager.removeBlock(holdOf(party.generation()), true);
    }
    manager.removeRdd(party.generation());
  }

  /** Stores a range of the totals, as one of this many threads. */
  void write(Task receiver, long first, long count, int threads) {
    int partitions = counts.length();
    int size = Math.max(Math.min(ALL_OPEN / threads / partitions, LARGEST), SMALLEST);
    if (receiver.call(handle -> write(handle, first, count, partitions, size)) > 0) {
      throw new AskException(AskException.Status.MEMORY, "out of memory");
    }
  }

  private native int write(long handle, long first, long count, int partitions, int blockSize);

  /** The native method calls this. The buffer is valid until it returns. */
  private void store(int partition, ByteBuffer rows) {
    BlockId id = idOf(party, partition, counts.getAndIncrement(partition));
    if (!manager.putBytes(id, new ChunkedByteBuffer(rows), StorageLevel.DISK_ONLY(), false,
                          Scala.tagOf(byte[].class))) {
      throw new IllegalStateException("Spark could not store the totals");
    }
  }

  List<Integer> counts() {
    return IntStream.range(0, counts.length()).mapToObj(counts::get).toList();
  }
}
