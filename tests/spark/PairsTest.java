import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import io.libask.Op;
import io.libask.spark.Ask;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.util.LongAccumulator;
import org.junit.Before;
import org.junit.Test;
import scala.Tuple2;

/** The operations on RDDs, through the embedded switch. */
public final class PairsTest extends ClusterCase {
  /** Each key has a value in each of the two partitions. */
  private JavaPairRDD<Object, Long> withKeys(Object... keys) {
    List<Tuple2<Object, Long>> pairs = new ArrayList<>();
    for (int i = 0; i < 2 * keys.length; i++) {
      pairs.add(new Tuple2<>(keys[i % keys.length], i * 1000L - 3500));
    }
    return spark.parallelizePairs(pairs, 2);
  }

  private JavaPairRDD<String, Long> withValues(Long... values) {
    return spark.parallelize(List.of(values), 2).mapToPair(value -> new Tuple2<>("big", value));
  }

  private void assertSumsOf(Object... keys) {
    JavaPairRDD<Object, Long> pairs = withKeys(keys);
    assertEquals(sparksSums(pairs), mapOf(Ask.sumByKey(pairs)));
  }

  @Before
  public void embedTheSwitch() {
    set("backend", "softswitch");
  }

  @Test
  public void eachOperator() {
    JavaPairRDD<String, Long> words = Words.of(2);
    assertEquals(sparksSums(words), mapOf(Ask.sumByKey(words)));
    assertEquals(mapOf(words.reduceByKey(Math::min)), mapOf(Ask.minByKey(words)));
    assertEquals(mapOf(words.reduceByKey(Math::max)), mapOf(Ask.maxByKey(words)));
    assertEquals(words.countByKey(), mapOf(Ask.countByKey(words.mapValues(value -> null))));
    assertEquals(4 * 2 * Words.EACH, witness.metric(Witness.PUSHED));
    assertWentThroughLibask();
  }

  @Test
  public void aBarrierStageUsesSparksShuffle() {
    JavaPairRDD<Object, Long> pairs =
        JavaPairRDD.fromJavaRDD(FromScala.behindBarrier(Cluster.session).toJavaRDD())
            .mapValues(value -> (Long)value);
    assertEquals(sparksSums(pairs), mapOf(Ask.sumByKey(pairs)));
    assertFellBack("barrier stage");
  }

  @Test
  public void eachOperatorOnSparksShuffle() {
    set("enabled", false);
    JavaPairRDD<String, Long> words = Words.of(2);
    assertEquals(mapOf(words.reduceByKey(Math::min)), mapOf(Ask.minByKey(words)));
    assertEquals(mapOf(words.reduceByKey(Math::max)), mapOf(Ask.maxByKey(words)));
    assertEquals(words.countByKey(), mapOf(Ask.countByKey(words)));
    assertEquals(0, witness.metric(Witness.PUSHED));
    assertEquals(3 * 2, witness.metric(Witness.FALLEN_BACK));
    assertEquals(List.of(), witness.warnings);
  }

  @Test
  public void stringsThatAreNotUtf16StayApart() {
    assertSumsOf("\ud800", "\ud801", "\udc00", "\udc00\ud800", "\ud800\udc00", "a\ud800", "?",
                 "\ufffd", "\uffff", "\u0000", "\u0000\u0000", "\u007f\u0080\u00fc\u07ff\u0800");
    assertWentThroughLibask();
  }

  @Test
  public void nullIsAKeyOfItsOwn() {
    assertSumsOf(null, "", "null", "\u00fc", 0L);
    assertWentThroughLibask();
  }

  @Test
  public void numbersKeepTheirType() {
    assertSumsOf(0L, -1L, 128L, 1L << 32, Long.MIN_VALUE, Long.MAX_VALUE, 1, -2, 256,
                 Integer.MIN_VALUE, Integer.MAX_VALUE);
    assertWentThroughLibask();
  }

  @Test
  public void arraysCompareByContents() {
    JavaPairRDD<Object, Long> pairs =
        withKeys(new byte[0], new byte[1], new byte[2], new byte[] {-1}, new byte[] {-4, 'a'});
    Map<Object, Long> expected = sparksSums(
        pairs.mapToPair(pair -> new Tuple2<>(Arrays.toString((byte[])pair._1()), pair._2())));
    Map<Object, Long> found = new HashMap<>();
    mapOf(Ask.sumByKey(pairs))
        .forEach((key, sum) -> found.put(Arrays.toString(((ByteBuffer)key).array()), sum));
    assertEquals(expected, found);
    assertWentThroughLibask();
  }

  @Test
  public void aKeyTooLongGoesThroughSparksShuffle() {
    assertSumsOf("a", "k".repeat(65_535));
    assertWentThroughLibask();
    assertSumsOf("a", "k".repeat(65_536));
    assertFellBack("longer than the limit of 65535");
  }

  @Test
  public void otherTypesAreRefused() {
    assertFails(SparkException.class, "a key is a java.lang.Double",
                () -> Ask.sumByKey(withKeys(1.5)).collect());
    assertFails(SparkException.class, "the value of key a is null",
                () -> Ask.sumByKey(withKeys("a").<Long>mapValues(value -> null)).collect());
  }

  @Test
  public void aSumMayOverflowOnTheWay() {
    long most = Long.MAX_VALUE;
    JavaPairRDD<String, Long> pairs = withValues(most, most, 5L, -most, -most, 2L);
    assertEquals(Map.of("big", 7L), mapOf(Ask.sumByKey(pairs)));
    assertWentThroughLibask();
    set("enabled", false);
    assertEquals(Map.of("big", 7L), mapOf(Ask.sumByKey(pairs)));
  }

  @Test
  public void aSumThatOverflowsNamesItsKey() {
    assertFails(SparkException.class, "the sum of key big is 9223372036854775808",
                () -> Ask.sumByKey(withValues(Long.MAX_VALUE, 1L)).collect());
  }

  @Test
  public void morePartitionsThanCores() {
    JavaPairRDD<String, Long> words = Words.of(11), sums = Ask.byKey(words, Op.SUM, 7);
    assertEquals(7, sums.getNumPartitions());
    assertEquals(sparksSums(words), mapOf(sums));
    assertWentThroughLibask();
  }

  @Test
  public void aResultOfSeveralBlocks() {
    JavaPairRDD<String, Long> pairs = Words.of(7).zipWithUniqueId().mapToPair(
        pair -> new Tuple2<>(pair._2().toString(), pair._1()._2()));
    assertEquals(sparksSums(pairs), mapOf(Ask.byKey(pairs, Op.SUM, 1)));
    assertWentThroughLibask();
  }

  @Test
  public void anExecutorsMapTasksCombineTogether() {
    JavaPairRDD<String, Long> words = Words.of(24);
    Map<Object, Long> expected = sparksSums(words);
    assertEquals(expected, mapOf(Ask.byKey(words, Op.SUM, 200)));
    long sent = witness.metric(Witness.SENT);
    assertTrue(sent + " is near once for each map task", sent < 12 * expected.size());
    assertWentThroughLibask();
  }

  @Test
  public void emptyPartitions() {
    JavaPairRDD<String, Long> one = spark.parallelizePairs(List.of(new Tuple2<>("a", 1L)), 5);
    assertEquals(sparksSums(one), mapOf(Ask.byKey(one, Op.SUM, 3)));
    assertWentThroughLibask();
    assertEquals(Map.of(), mapOf(Ask.sumByKey(one.filter(pair -> false))));
    assertEquals(0, witness.metric(Witness.FALLEN_BACK));
  }

  @Test
  public void noPartitions() {
    JavaRDD<Tuple2<String, Long>> none = spark.emptyRDD();
    assertEquals(Map.of(), mapOf(Ask.sumByKey(JavaPairRDD.fromJavaRDD(none))));
    assertEquals(List.of(), witness.warnings);
  }

  @Test
  public void aSecondActionDoesNotReadTheInput() {
    LongAccumulator reads = spark.sc().longAccumulator();
    JavaPairRDD<String, Long> sums = Ask.sumByKey(Words.of(2, task -> reads.add(1)));
    Map<Object, Long> expected = sparksSums(Words.of(2));
    for (int action = 0; action < 2; action++) {
      assertEquals(expected, mapOf(sums));
      assertEquals(2, reads.sum());
      assertWentThroughLibask();
    }
  }

  @Test
  public void joinAndLookupUseThePartitioner() {
    JavaPairRDD<String, Long> words = Words.of(2), sums = Ask.byKey(words, Op.SUM, 3),
                              own = words.reduceByKey(Long::sum, 1);
    assertEquals(own.lookup("w17"), sums.lookup("w17"));
    JavaPairRDD<String, Tuple2<Long, Long>> joined = sums.join(own);
    assertEquals(sums.partitioner(), joined.partitioner());
    assertEquals(mapOf(own.join(own)), mapOf(joined));
    assertWentThroughLibask();
  }

  @Test
  public void theInputMayBeAShuffleOrAResult() {
    JavaPairRDD<String, Long> words = Words.of(2).repartition(3);
    JavaPairRDD<Long, Long> bySum =
        Ask.sumByKey(words).mapToPair(pair -> new Tuple2<>(pair._2() % 10, 1L));
    assertEquals(sparksSums(words.reduceByKey(Long::sum).mapToPair(
                     pair -> new Tuple2<>(pair._2() % 10, 1L))),
                 mapOf(Ask.sumByKey(bySum)));
    assertWentThroughLibask();
  }

  @Test
  public void sealedBlocksGoWithTheirRdd() {
    JavaPairRDD<String, Long> sums = Ask.sumByKey(Words.of(2));
    sums.count();
    assertWentThroughLibask();
    assertFalse(Blocks.all().isEmpty());
    assertTrue(sums.count() > 0);
    sums = null;
    Blocks.awaitCollection();
  }

  @Test
  public void fromScala() {
    FromScala.check(Cluster.session);
    assertWentThroughLibask();
  }
}
