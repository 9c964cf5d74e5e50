import java.io.File;
import java.util.List;
import java.util.stream.Stream;

/** The stored totals in the executors. No test leaves an RDD cached, so all RDD blocks are such. */
final class Blocks {
  private Blocks() {}

  static List<File> all() {
    return below(Cluster.localFolder.toFile())
        .filter(file -> file.getName().startsWith("rdd_"))
        .toList();
  }

  /** Unlike Files.walk, this takes it calmly when a file goes. */
  private static Stream<File> below(File file) {
    File[] entries = file.listFiles();
    return entries == null ? Stream.of(file) : Stream.of(entries).flatMap(Blocks::below);
  }

  static void awaitCollection() {
    Patience.until("the stored totals are gone", () -> {
      System.gc();
      return all().isEmpty();
    });
  }
}
