import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.util.UUID;
import org.apache.spark.TaskContext;

/** Orders events across the driver and the executors. */
record Signal(File file) implements Serializable {
  Signal() {
    this(Cluster.folder.resolve(UUID.randomUUID().toString()).toFile());
  }

  /** True for the first caller only. */
  boolean raise() throws IOException {
    return file.createNewFile();
  }

  boolean isRaised() {
    return file.exists();
  }

  /** A task that Spark kills stops waiting. */
  void await() {
    Patience.until("a signal is raised", () -> {
      if (TaskContext.get() != null) {
        TaskContext.get().killTaskIfInterrupted();
      }
      return isRaised();
    });
  }
}
