package io.libask;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongFunction;
import java.util.function.LongToIntFunction;

/**
 * One process's part in one aggregation: a sender, a receiver, or both. It is ask_task of ask.h.
 *
 * <p>Any thread may make any call. An error is an {@link AskException}, and ends the task. An
 * interrupt during a call cancels it, and the thread stays interrupted. After {@link #close}, calls
 * throw {@link IllegalStateException}.
 */
public final class Task implements AutoCloseable {
  private static final Cleaner CLEANER = Cleaner.create();

  private final Handle handle;
  private final Cleaner.Cleanable closing;
  private final AtomicLong pulled = new AtomicLong();

  private Task(Handle handle) {
    this.handle = handle;
    closing = CLEANER.register(this, handle::close);
  }

  /** Returns once a receiver listens. By default, the next call waits for peers and switch. */
  public static Task open(TaskOptions options) {
    return new Task(new Handle(options, 0));
  }

  /**
   * Opens another task in this one's context, whose backend, secret, sockets and threads it shares.
   * What goes from one to the other skips the network.
   */
  public Task openBeside(TaskOptions options) {
    try {
      return new Task(handle.use(address -> new Handle(options, address)));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** The partition that owns the key in the first `size` bytes. */
  public static int partitionOf(byte[] key, int size, int partitions) {
    Objects.checkFromIndexSize(0, size, key.length);
    if (partitions < 1) {
      throw new IllegalArgumentException("partitions is " + partitions);
    }
    Native.require();
    return Native.partitionOf(key, size, partitions);
  }

  /** For this jar's other native methods, which take the handle and return a count or a status. */
  public int call(LongToIntFunction call) {
    try {
      return handle.await(call);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private String text(LongFunction<byte[]> call) {
    try {
      return new String(handle.use(call), UTF_8);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Takes the whole batch, and leaves it as it is. Threads that push at once work in parallel. */
  public void push(Batch batch) {
    call(task -> Native.push(task, batch.keys, batch.offsets, batch.values, batch.count()));
  }

  /** For a task with keys or aggregates, which finds its columns by name. */
  public void pushRows(Rows rows) {
    call(task -> Native.pushRows(task, rows.parts(), rows.count()));
  }

  /** Ends this sender's stream, and returns once the receivers have all of it. */
  public void finish() {
    call(Native::finish);
  }

  /** Finishes, and returns once the result is whole. */
  public void await() {
    call(Native::await);
  }

  /** Whether the verdict is in. It neither waits nor finishes this sender. */
  public boolean test() {
    return call(Native::test) > 0;
  }

  /** For a receiver whose {@link TaskOptions#senders} was only a bound: how many there are. */
  public void settleSenders(int count) {
    call(task -> Native.settleSenders(task, count));
  }

  /** With {@link TaskOptions#deferVerdict}: the result is stored, so the senders may hear so. */
  public void confirm() {
    call(Native::confirm);
  }

  /**
   * Awaits the result, and fills the batch with the next totals. Returns false at the end. Threads
   * that pull at once get different ones.
   */
  public boolean pull(Batch batch) {
    for (;;) {
      long first = pulled.get();
      int count = call(task -> Native.pull(task, first, batch.keys, batch.offsets, batch.values));
      if (pulled.compareAndSet(first, first + count)) {
        batch.setCount(count);
        return count > 0;
      }
    }
  }

  /** As {@link #pull}, for a task with keys or aggregates. Returns null at the end. */
  public Rows pullRows() {
    for (;;) {
      long first = pulled.get();
      byte[][][] parts = {null};
      int count = call(task -> Native.pullRows(task, first, parts));
      if (pulled.compareAndSet(first, first + count)) {
        return count > 0 ? Rows.of(parts[0], count) : null;
      }
    }
  }

  /** Makes {@link #pull} and {@link #pullRows} start again. */
  public void rewind() {
    pulled.set(0);
  }

  /** Wakes every waiting call, and tells the peers why. Too late after success or closing. */
  public void cancel(String reason) {
    handle.cancel(reason);
  }

  /** Where a receiver listens, with the real port, or "". */
  public String address() {
    return text(Native::address);
  }

  public Stats stats() {
    long[] counters = new long[Native.COUNTERS];
    return new Stats(text(task -> Native.stats(task, counters)), counters);
  }

  /** Cancels the task if this part is unfinished. */
  @Override
  public void close() {
    closing.clean();
  }
}
