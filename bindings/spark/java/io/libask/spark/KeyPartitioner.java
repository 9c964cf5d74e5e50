package io.libask.spark;

import io.libask.Task;
import org.apache.spark.Partitioner;

/**
 * Places a key where libask does, so that a join or a lookup on a result needs no shuffle of it.
 */
final class KeyPartitioner extends Partitioner {
  private static final long serialVersionUID = 1;
  private static final ThreadLocal<PairKey> SCRATCH = ThreadLocal.withInitial(PairKey::new);

  private final int partitions;

  KeyPartitioner(int partitions) {
    this.partitions = partitions;
  }

  @Override
  public int numPartitions() {
    return partitions;
  }

  @Override
  public int getPartition(Object key) {
    PairKey scratch = SCRATCH.get();
    scratch.set(key);
    return Task.partitionOf(scratch.bytes, scratch.size, partitions);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof KeyPartitioner same && same.partitions == partitions;
  }

  @Override
  public int hashCode() {
    return partitions;
  }
}
