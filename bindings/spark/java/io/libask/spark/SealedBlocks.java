package io.libask.spark;

import io.libask.Batch;
import io.libask.Task;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.NoSuchElementException;
import java.util.function.Supplier;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockResult;
import org.apache.spark.storage.RDDBlockId;
import org.apache.spark.storage.StorageLevel;
import scala.Option;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;
import scala.reflect.ClassTag;

/**
 * A partition's totals in Spark's block manager, which spills them and serves them to any executor.
 * A block has a count, and then the values, the offsets and the keys.
 */
final class SealedBlocks<T> extends AbstractIterator<T> {
  private static final int MOST_TUPLES = 1 << 17, USUAL_KEY_SIZE = 24;
  private static final ClassTag<byte[]> BYTES = Scala.tagOf(byte[].class);

  interface Decoder<T> {
    T decode(byte[] bytes, int from, int to, Long total);
  }

  private final Plan plan;
  private final int partition, blocks;
  private final Decoder<T> decoder;
  private final Supplier<RuntimeException> loss;
  private ByteBuffer block;
  private int fetched, count, next;

  SealedBlocks(Plan plan, int partition, int blocks, Decoder<T> decoder,
               Supplier<RuntimeException> loss) {
    this.plan = plan;
    this.partition = partition;
    this.blocks = blocks;
    this.decoder = decoder;
    this.loss = loss;
  }

  private static BlockId idOf(Plan plan, int partition, int number) {
    return new RDDBlockId(plan.id(), number * plan.partitions() + partition);
  }

  private static int offsetsAt(int count) {
    return Integer.BYTES + Long.BYTES * count;
  }

  private static int keysAt(int count) {
    return offsetsAt(count) + Integer.BYTES * (count + 1);
  }

  /** Returns how many blocks it took. */
  static int store(Plan plan, int partition, Task task, long keys) {
    int tuples = (int)Math.min(keys + 1, MOST_TUPLES), blocks = 0;
    for (Batch batch = new Batch(tuples, USUAL_KEY_SIZE * tuples); task.pull(batch); blocks++) {
      int count = batch.count(), keyBytes = batch.offsets().get(count);
      ByteBuffer block =
          ByteBuffer.allocate(keysAt(count) + keyBytes).order(ByteOrder.LITTLE_ENDIAN);
      block.putInt(count).asLongBuffer().put(batch.values().limit(count));
      block.position(offsetsAt(count)).asIntBuffer().put(batch.offsets().limit(count + 1));
      block.position(keysAt(count)).put(batch.keys().limit(keyBytes));
      if (!SparkEnv.get().blockManager().putSingle(idOf(plan, partition, blocks), block.array(),
                                                   StorageLevel.MEMORY_AND_DISK(), true, BYTES)) {
        throw new IllegalStateException("Spark has no room for the totals");
      }
    }
    return blocks;
  }

  private void fetch() {
    Option<BlockResult> found =
        SparkEnv.get().blockManager().get(idOf(plan, partition, fetched++), BYTES);
    if (found.isEmpty()) {
      throw loss.get();
    }
    // Reading to the end gives back the block's lock.
    for (Iterator<Object> values = found.get().data(); values.hasNext();) {
      block = ByteBuffer.wrap((byte[])values.next()).order(ByteOrder.LITTLE_ENDIAN);
    }
    count = block.getInt(0);
    next = 0;
  }

  @Override
  public boolean hasNext() {
    return next < count || fetched < blocks;
  }

  @Override
  public T next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    } else if (next == count) {
      fetch();
    }
    int offset = offsetsAt(count) + Integer.BYTES * next, keys = keysAt(count);
    return decoder.decode(block.array(), keys + block.getInt(offset),
                          keys + block.getInt(offset + Integer.BYTES),
                          block.getLong(Integer.BYTES + Long.BYTES * next++));
  }
}
