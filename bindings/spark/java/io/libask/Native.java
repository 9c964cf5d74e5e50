package io.libask;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** The native library, which comes out of the jar. A negative result is a status. */
final class Native {
  static final int BACKEND = 0, KEY_FILE = 1, SECRET = 2, DEVICE = 3, NAME = 4, RUN = 5, LISTEN = 6,
                   TO = 7, SWITCH = 8, LAYOUT = 9, VIA = 10, SPILL_DIR = 11, KEYS = 12,
                   AGGREGATES = 13, TEXTS = 14;
  static final int SECRET_SIZE = 0, INSECURE = 1, OP = 2, SENDERS = 3, RANK = 4, HAS_RANK = 5,
                   PARTITION = 6, PARTITIONS = 7, TIMEOUT = 8, JOIN_TIMEOUT = 9, DEADLINE = 10,
                   MEMORY_LIMIT = 11, CELLS = 12, COMBINE = 13, COMBINER_MEMORY = 14, DECIMALS = 15,
                   DEFER_VERDICT = 16, WAITS_TO_OPEN = 17, REPLAY_MEMORY = 18, THREADS = 19,
                   VALUE_TYPE = 20, NUMBERS = 21;
  static final int COUNTERS = 14;
  /** Of a column: its name, format, values, offsets and validity. */
  static final int PARTS = 5;

  private static final String OBSTACLE = load();

  private Native() {}

  /** Returns why it cannot be loaded, or null. */
  private static String load() {
    String system = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    try (InputStream in =
             Native.class.getResourceAsStream("/native/" + system + "/libask_jni.so")) {
      if (in == null) {
        return "the jar was not built for " + system;
      }
      Path folder = Files.createTempDirectory("libask"), file = folder.resolve("libask_jni.so");
      try {
        Files.copy(in, file, StandardCopyOption.REPLACE_EXISTING);
        System.load(file.toString());
        return null;
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
    } catch (IOException | UnsatisfiedLinkError error) {
      return error + " (java.io.tmpdir must allow programs to run)";
    }
  }

  static void require() {
    if (OBSTACLE != null) {
      throw new AskException(AskException.Status.SYSTEM, "cannot load libask: " + OBSTACLE);
    }
  }

  /** It shares the context of the handle `neighbour`, unless that is 0. */
  static native int open(ByteBuffer texts, int[] places, long[] numbers, long neighbour,
                         long[] handle);

  static native void close(long handle);

  static native byte[] error(long handle);

  static native int push(long handle, ByteBuffer keys, IntBuffer offsets, LongBuffer values,
                         int count);

  static native int pull(long handle, long first, ByteBuffer keys, IntBuffer offsets,
                         LongBuffer values);

  static native int pushRows(long handle, byte[][] parts, int count);

  /** Returns the count of the rows from `first` on that it has left in out[0]. */
  static native int pullRows(long handle, long first, byte[][][] out);

  static native int finish(long handle);

  static native int await(long handle);

  /** 1 once the verdict is in, and 0 before. */
  static native int test(long handle);

  static native int confirm(long handle);

  static native int settleSenders(long handle, int senders);

  static native void cancel(long handle, byte[] reason);

  static native byte[] address(long handle);

  static native byte[] stats(long handle, long[] counters);

  static native int partitionOf(byte[] key, int size, int partitions);
}
