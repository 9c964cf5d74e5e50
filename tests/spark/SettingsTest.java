import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import io.libask.Op;
import io.libask.spark.Ask;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkEnv;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaPairRDD;
import org.junit.Test;
import scala.Tuple2;

public final class SettingsTest extends ClusterCase {
  private final JavaPairRDD<String, Long> words = Words.of(2);

  private void assertExact() {
    assertEquals(sparksSums(words), mapOf(Ask.sumByKey(words)));
  }

  @Test
  public void aBadValueIsNamed() {
    Map.of("enabled", "maybe", "explainFallback", "why", "partitions", "0", "timeout", "soon",
           "memoryLimit", "-1", "combinerMemory", "much", "cells", "1.5", "combine", "2",
           "insecure", "yes", "keyFile", Cluster.folder.resolve("absent").toString())
        .forEach((setting, value) -> {
          set(setting, value);
          assertFails(IllegalArgumentException.class,
                      "spark.ask." + setting + " is \"" + value + "\"", () -> Ask.sumByKey(words));
          set(setting, null);
        });
  }

  @Test
  public void anUnknownSettingIsNamed() {
    spark.sc().conf().set("spark.ask.timeOut", "1s");
    try {
      assertFails(IllegalArgumentException.class, "no setting spark.ask.timeOut",
                  () -> Ask.sumByKey(words));
    } finally {
      spark.sc().conf().remove("spark.ask.timeOut");
    }
  }

  @Test
  public void partitionsHaveBounds() {
    assertFails(IllegalArgumentException.class, "negative", () -> Ask.byKey(words, Op.SUM, -1));
    assertFails(IllegalArgumentException.class, "at most 4096",
                () -> Ask.byKey(words, Op.SUM, 4097));
    set("partitions", 5);
    assertEquals(5, Ask.sumByKey(words).getNumPartitions());
  }

  @Test
  public void aKeyFileThatOthersCanWriteIsRefused() throws Exception {
    Path key = Files.writeString(Cluster.folder.resolve("open.key"), "k".repeat(32));
    Files.setPosixFilePermissions(key, PosixFilePermissions.fromString("rw-rw-rw-"));
    set("keyFile", key);
    assertFails(IllegalArgumentException.class, "can write", () -> Ask.sumByKey(words));
  }

  @Test
  public void whatOnlyAnExecutorCanRefuseFallsBack() {
    set("layout", "imaginary");
    assertExact();
    assertFellBack("the layout is .imaginary");
  }

  @Test
  public void aBackendThatCannotRunFailsTheJob() {
    set("backend", "imaginary");
    assertFails(SparkException.class, "imaginary", Ask.sumByKey(words)::collect);
  }

  @Test
  public void theMetricsShowWhatTheSwitchKept() {
    set("combine", false);
    set("backend", "softswitch");
    assertExact();
    assertEquals(2 * Words.EACH, witness.metric(Witness.SENT));
    assertTrue(witness.metric(Witness.KEPT) > Words.EACH);
    assertWentThroughLibask();
    for (String backend : Arrays.asList("none", "auto", null)) {
      set("backend", backend);
      assertExact();
      assertEquals(0, witness.metric(Witness.KEPT));
      assertWentThroughLibask();
    }
  }

  @Test
  public void sparkIsToldOfTheMemory() {
    long large = 12 << 20; // More than the broadcasts of all tests.
    JavaPairRDD<String, Long> pairs =
        spark.sc().range(0, 200_000, 1, 1).toJavaRDD().mapToPair(number -> {
          if ((Long)number == 199_999) {
            Patience.until("Spark knows",
                           () -> SparkEnv.get().memoryManager().storageMemoryUsed() > large);
          }
          return new Tuple2<>("a key of more than sixteen bytes " + number, 1L);
        });
    assertEquals(200_000, Ask.sumByKey(pairs).count());
    assertTrue(witness.metric(Witness.MEMORY) > large);
    assertWentThroughLibask();
    Patience.until(
        "all executors have given it back",
        ()
            -> spark.parallelize(List.of(1, 2, 3, 4), 4)
                       .filter(any -> SparkEnv.get().memoryManager().storageMemoryUsed() > large)
                       .count() == 0);
  }

  @Test
  public void aReceiverPastItsMemoryLimitFallsBack() {
    set("memoryLimit", "1k");
    assertExact();
    assertFellBack("memory limit");
  }
}
