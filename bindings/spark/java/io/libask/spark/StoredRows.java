package io.libask.spark;

import static org.apache.spark.unsafe.Platform.BYTE_ARRAY_OFFSET;

import io.libask.spark.Protocol.Fields;
import java.util.ArrayDeque;
import java.util.NoSuchElementException;
import java.util.Queue;
import java.util.function.Function;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.util.JavaUtils;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.unsafe.Platform;
import scala.collection.AbstractIterator;

/** Reads a partition's {@link Blocks}. A row is valid until the next. */
final class StoredRows extends AbstractIterator<InternalRow> {
  private record Block(String executor, String host, int port, BlockId id) {}

  private final Queue<Block> blocks = new ArrayDeque<>();
  private final TaskContext context;
  private final Function<Exception, RuntimeException> loss;
  private final UnsafeRow row;
  private byte[] bytes = {};
  private int at;
  long count;

  /** `sources` are the last fields of READ's answer. */
  StoredRows(Party party, int partition, Fields sources, TaskContext context,
             Function<Exception, RuntimeException> loss) {
    this.context = context;
    this.loss = loss;
    row = new UnsafeRow(party.plan().query().resultFields());
    while (sources.hasMore()) {
      String executor = sources.text(), host = sources.text();
      for (int port = sources.integer(), all = sources.integer(), i = 0; i < all; i++) {
        blocks.add(new Block(executor, host, port, Blocks.idOf(party, partition, i)));
      }
    }
  }

  private void fetch(Block block) {
    context.killTaskIfInterrupted();
    BlockManager manager = SparkEnv.get().blockManager();
    try {
      boolean isLocal = block.executor().equals(manager.executorId());
      ManagedBuffer buffer =
          isLocal ? manager.getLocalBlockData(block.id())
                  : manager.blockTransferService().fetchBlockSync(
                        block.host(), block.port(), block.executor(), block.id().name(), null);
      try {
        bytes = JavaUtils.bufferToArray(buffer.nioByteBuffer());
      } finally {
        buffer.release();
      }
    } catch (Exception error) {
      context.killTaskIfInterrupted();
      throw loss.apply(error);
    }
    at = 0;
  }

  @Override
  public boolean hasNext() {
    return at < bytes.length || !blocks.isEmpty();
  }

  @Override
  public InternalRow next() {
    if (!hasNext()) {
      throw new NoSuchElementException();
    } else if (at == bytes.length) {
      fetch(blocks.remove());
    }
    int size = Platform.getInt(bytes, BYTE_ARRAY_OFFSET + at);
    row.pointTo(bytes, BYTE_ARRAY_OFFSET + at + Long.BYTES, size);
    at += Long.BYTES + size;
    count++;
    return row;
  }
}
