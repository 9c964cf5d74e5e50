import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManagerMaster;
import scala.jdk.javaapi.CollectionConverters;

/** The sealed totals in the executors. No test leaves an RDD cached, so all RDD blocks are such. */
final class Blocks {
  private Blocks() {}

  static BlockManagerMaster master() {
    return Cluster.spark.env().blockManager().master();
  }

  /** Not by getMatchingBlockIds, which reads the master's maps while its thread changes them. */
  static List<BlockId> all() {
    return Stream.of(master().getStorageStatus())
        .flatMap(executor -> CollectionConverters.asJava(executor.rddBlocks()).keySet().stream())
        .toList();
  }

  static void awaitCollection() {
    Patience.until("the sealed blocks are gone", () -> {
      System.gc();
      return all().isEmpty();
    });
  }
}
