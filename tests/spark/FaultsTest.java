import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import io.libask.Op;
import io.libask.spark.Ask;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkException;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.util.Utils;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;
import scala.Tuple2;

/** Spark runs tasks twice. With no combiner, a task that stops midway has reached the switch. */
public final class FaultsTest extends ClusterCase {
  private static final int MAPS = 2;
  private static Map<Object, Long> expected;

  private ExternalSwitch external;

  @Before
  public void startSwitch() throws Exception {
    expected = expected != null ? expected : sparksSums(Words.of(MAPS));
    external = new ExternalSwitch();
    set("switch", external.address);
    set("keyFile", external.keyFile);
    set("combine", false);
  }

  @After
  public void stopSwitch() throws Exception {
    try {
      external.assertAllCellsAreFree();
    } finally {
      external.kill();
    }
  }

  /** The hook runs midway through each attempt at the first partition. */
  private static JavaPairRDD<String, Long> sumsWith(Words.Hook hook) {
    return Ask.sumByKey(Words.of(MAPS, task -> {
      if (task.partitionId() == 0) {
        hook.run(task);
      }
    }));
  }

  private JavaPairRDD<String, Long> sealedSums() {
    JavaPairRDD<String, Long> sums = Ask.sumByKey(Words.of(MAPS));
    assertEquals(expected, mapOf(sums));
    assertTrue(witness.metric(Witness.KEPT) > 0);
    assertWentThroughLibask();
    return sums;
  }

  private MapOutputTrackerMaster tracker() {
    return (MapOutputTrackerMaster)spark.env().mapOutputTracker();
  }

  private static ShuffleDependency<?, ?, ?> dependencyOf(JavaPairRDD<?, ?> sums) {
    return (ShuffleDependency<?, ?, ?>)sums.rdd()
        .parent(0, null)
        .parent(0, null)
        .dependencies()
        .head();
  }

  private static int shuffleOf(JavaPairRDD<?, ?> sums) {
    return dependencyOf(sums).shuffleId();
  }

  private MapStatus firstOutputOf(JavaPairRDD<?, ?> sums) {
    return tracker().shuffleStatuses().apply(shuffleOf(sums)).mapStatuses()[0];
  }

  private static void loseBlocks() {
    Blocks.all().forEach(File::delete);
  }

  @Test
  public void aTaskThrowsOnItsFirstAttempt() {
    Signal thrown = new Signal();
    assertEquals(expected, mapOf(sumsWith(task -> {
                   if (thrown.raise()) {
                     throw new IOException("a bad disk");
                   }
                 })));
    assertStartedAgain("map task 0 failed.*a bad disk");
  }

  @Test
  public void onlyTheFirstOfManyFailuresCostsTheOthersWork() {
    int maps = 6;
    assertEquals(sparksSums(Words.of(maps)), mapOf(Ask.sumByKey(Words.of(maps, task -> {
                   if (task.attemptNumber() == 0 && task.stageAttemptNumber() == 0) {
                     throw new IOException("a bad disk");
                   }
                 }))));
    assertEquals(1, witness.warnings.size());
    assertStartedAgain("a bad disk");
  }

  @Test
  public void aTaskAlwaysThrows() {
    JavaPairRDD<String, Long> sums = sumsWith(task -> { throw new IOException("a bad disk"); });
    assertFails(SparkException.class, "a bad disk", sums::collect);
  }

  @Test
  public void anExecutorDiesWhilePushing() {
    Signal died = new Signal();
    assertEquals(expected, mapOf(sumsWith(task -> {
                   if (died.raise()) {
                     Runtime.getRuntime().halt(1);
                   }
                 })));
    assertStartedAgain("lost|failed");
  }

  @Test
  public void anExecutorDiesAfterSealing() {
    JavaPairRDD<String, Long> sums = sealedSums();
    String location =
        sums.rdd().parent(0, null).preferredLocations(sums.partitions().get(0)).head();
    ProcessHandle executor = Cluster.executor(location.replaceAll(".*_", ""));
    executor.destroyForcibly();
    executor.onExit().join();
    assertEquals(expected, mapOf(sums));
    assertTrue(witness.metric(Witness.PUSHED) >= MAPS * Words.EACH);
    assertEquals(0, witness.metric(Witness.FALLEN_BACK));
  }

  @Test
  public void theSwitchDies() throws Exception {
    Signal midway = new Signal(), killed = new Signal();
    JavaFutureAction<List<Tuple2<String, Long>>> job = sumsWith(task -> {
                                                         midway.raise();
                                                         killed.await();
                                                       }).collectAsync();
    midway.await();
    external.kill();
    killed.raise();
    assertEquals(expected, mapOf(job.get()));
    assertWentThroughLibask();
  }

  @Test
  public void theSwitchRefusesTheKey() throws Exception {
    ExternalSwitch other = new ExternalSwitch();
    other.kill();
    set("keyFile", other.keyFile);
    assertEquals(expected, mapOf(Ask.sumByKey(Words.of(MAPS))));
    assertEquals(0, witness.metric(Witness.KEPT));
    assertWentThroughLibask();
    set("backend", "softswitch");
    assertFails(SparkException.class, "secret", Ask.sumByKey(Words.of(MAPS))::collect);
  }

  @Test
  public void theKeyIsInNoTask() throws Exception {
    String key = Files.readString(external.keyFile).replace("\uFEFF", "").strip();
    byte[] task = Utils.serialize(Ask.sumByKey(Words.of(MAPS)).rdd().dependencies());
    String text = new String(task, StandardCharsets.ISO_8859_1);
    assertTrue(text.contains(external.address));
    assertFalse(text.contains(key));
  }

  @Test
  public void theSwitchIsDown() throws Exception {
    external.kill();
    assertEquals(expected, mapOf(Ask.sumByKey(Words.of(MAPS))));
    assertWentThroughLibask();
    set("backend", "softswitch");
    set("timeout", "200ms");
    assertFails(SparkException.class, external.address, Ask.sumByKey(Words.of(MAPS))::collect);
  }

  @Test
  public void aSwitchOfAnotherBackendFailsTheJob() {
    set("backend", "tofino");
    assertFails(SparkException.class, "is softswitch", Ask.sumByKey(Words.of(MAPS))::collect);
  }

  @Test
  public void aJobIsCancelled() throws Exception {
    Signal midway = new Signal(), never = new Signal();
    JavaPairRDD<String, Long> sums = sumsWith(task -> {
      if (midway.raise()) {
        never.await();
      }
    });
    JavaFutureAction<?> job = sums.collectAsync();
    midway.await();
    assertTrue(hasRemains());
    job.cancel(true);
    assertNoRemains();
    external.assertAllCellsAreFree();
    assertEquals(expected, mapOf(sums));
    assertStartedAgain("cancelled|map task . failed");
    sealedSums();
  }

  private static boolean hasRemains() throws IOException {
    for (ProcessHandle executor : Cluster.executors()) {
      if (!Remains.ofLibask(executor).isEmpty()) {
        return true;
      }
    }
    return false;
  }

  @Test
  public void twoJobsAtOnce() throws Exception {
    Signal first = new Signal(), second = new Signal();
    JavaPairRDD<String, Long> sums = sumsWith(task -> {
      first.raise();
      second.await();
    });
    JavaPairRDD<String, Long> greatest = Ask.maxByKey(Words.of(MAPS, task -> {
      second.raise();
      first.await();
    }));
    JavaFutureAction<List<Tuple2<String, Long>>> job = sums.collectAsync(), again =
                                                                                sums.collectAsync();
    assertEquals(mapOf(Words.of(MAPS).reduceByKey(Math::max)), mapOf(greatest));
    assertEquals(expected, mapOf(job.get()));
    assertEquals(expected, mapOf(again.get()));
    assertWentThroughLibask();
  }

  /** The first attempt at partition 0 has the claim, and stands still until `resumed`. */
  private static JavaPairRDD<String, Long> withStraggler(Signal twinHasRead, Signal resumed) {
    Cluster.speculate(true);
    Signal claimed = new Signal();
    JavaPairRDD<String, Long> words = Words.of(MAPS, task -> {
      if (task.partitionId() != 0) {
        claimed.await(); // Spark speculates once this one has ended.
      } else if (claimed.raise()) {
        resumed.await();
      } else {
        twinHasRead.raise();
      }
    });
    // Spark does not speculate in a stage of one task.
    return Ask.byKey(words, Op.SUM, 1);
  }

  @Test
  public void aSpeculativeTwinPushesNothing() {
    Signal twinHasRead = new Signal();
    assertEquals(expected, mapOf(withStraggler(twinHasRead, twinHasRead)));
    assertEquals(MAPS * Words.EACH, witness.metric(Witness.SENT));
    assertWentThroughLibask();
  }

  @Test
  public void aSpeculativeTwinOvertakes() {
    set("timeout", "3s");
    assertEquals(expected, mapOf(withStraggler(new Signal(), new Signal())));
    assertStartedAgain("overtaken");
  }

  @Test
  public void sealedBlocksAreLost() {
    JavaPairRDD<String, Long> sums = sealedSums();
    loseBlocks();
    assertEquals(expected, mapOf(sums));
    assertStartedAgain("stored totals were lost");
  }

  @Test
  public void anEmptyOutputArrivesAfterTheFallback() throws IOException {
    Signal isLong = new Signal();
    JavaPairRDD<String, Long> words = Words.of(MAPS).union(
        spark.parallelize(List.of(1L), 1)
            .mapToPair(one -> new Tuple2<>("k".repeat(isLong.isRaised() ? 70_000 : 1), one)));
    JavaPairRDD<String, Long> sums = Ask.sumByKey(words);
    sums.count();
    MapStatus empty = firstOutputOf(sums);
    isLong.raise();
    loseBlocks();
    sums.count();
    tracker().unregisterMapOutput(shuffleOf(sums), 0, firstOutputOf(sums).location());
    tracker().registerMapOutput(shuffleOf(sums), 0, empty);
    assertEquals(sparksSums(words), mapOf(sums));
    assertTrue(firstOutputOf(sums).mapId() != empty.mapId());
    assertFellBack("longer than the limit");
  }

  @Test
  public void aTaskThatHasPushedNothingMayFail() {
    Signal thrown = new Signal();
    assertEquals(expected, mapOf(Ask.sumByKey(Words.of(MAPS).mapPartitionsToPair(pairs -> {
                   if (thrown.raise()) {
                     throw new IOException("a bad disk");
                   }
                   return pairs;
                 }))));
    assertWentThroughLibask();
  }

  /** As after a lost shuffle, whose rows Spark may deal out anew. */
  @Test
  public void theMapStageRunsAgainWithAnotherInput() throws IOException {
    Signal changed = new Signal();
    JavaPairRDD<String, Long> words = Words.of(MAPS).mapPartitionsToPair(pairs -> {
      boolean isSkipped = changed.isRaised() && TaskContext.getPartitionId() == 0;
      return isSkipped ? List.<Tuple2<String, Long>>of().iterator() : pairs;
    });
    JavaPairRDD<String, Long> sums = Ask.sumByKey(words);
    assertEquals(expected, mapOf(sums));
    assertWentThroughLibask();
    changed.raise();
    tracker().unregisterAllMapAndMergeOutput(shuffleOf(sums));
    assertEquals(sparksSums(words), mapOf(sums));
    assertStartedAgain("ran its map stage again");
  }
}
