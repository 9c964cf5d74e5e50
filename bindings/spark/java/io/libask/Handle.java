package io.libask;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.channels.AsynchronousCloseException;
import java.nio.channels.spi.AbstractInterruptibleChannel;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongFunction;
import java.util.function.LongToIntFunction;

/** A native task, which is freed once it is closed and no call is under way. */
final class Handle {
  private final long address;
  /** The calls under way, and one more while it is open. */
  private final AtomicInteger users = new AtomicInteger(1);
  private volatile boolean isClosed;

  /** The JDK's way to hear of an interrupt during a native call: it closes the channel. */
  private final class Interruption extends AbstractInterruptibleChannel {
    int during(LongToIntFunction call) throws AsynchronousCloseException {
      begin();
      try {
        return call.applyAsInt(address);
      } finally {
        end(true);
      }
    }

    @Override
    protected void implCloseChannel() {
      cancel("a thread was interrupted");
    }
  }

  private final Interruption interruption = new Interruption();

  Handle(TaskOptions options, long neighbour) {
    Native.require();
    long[] opened = {0};
    int status = options.open(neighbour, opened);
    address = opened[0];
    if (address == 0) {
      throw new AskException(AskException.Status.MEMORY, "out of memory");
    } else if (status < 0) {
      AskException error = errorOf(status);
      Native.close(address);
      throw error;
    }
  }

  private AskException errorOf(int status) {
    return new AskException(AskException.Status.of(status),
                            new String(Native.error(address), UTF_8));
  }

  private boolean enter() {
    return users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
  }

  private void leave() {
    if (users.decrementAndGet() == 0) {
      Native.close(address);
    }
  }

  /** For a call that does not wait. */
  <T> T use(LongFunction<T> call) {
    if (isClosed || !enter()) {
      throw new IllegalStateException("the task is closed");
    }
    try {
      return call.apply(address);
    } finally {
      leave();
    }
  }

  /** For a call that may wait, and returns a count or a status. */
  int await(LongToIntFunction call) {
    return use(ignored -> {
      try {
        int result = interruption.during(call);
        if (result < 0) {
          throw errorOf(result);
        }
        return result;
      } catch (AsynchronousCloseException interrupted) {
        throw new AskException(AskException.Status.CANCELLED, "the thread was interrupted");
      }
    });
  }

  void cancel(String reason) {
    byte[] bytes = reason.getBytes(UTF_8);
    if (enter()) {
      try {
        Native.cancel(address, bytes);
      } finally {
        leave();
      }
    }
  }

  /** Once only. */
  void close() {
    isClosed = true;
    // Cancel only to wake a call: a receiver tells a sender that closes from one that gives up.
    if (users.compareAndSet(1, 0)) {
      Native.close(address);
    } else {
      cancel("closed before its work was done");
      leave();
    }
  }
}
