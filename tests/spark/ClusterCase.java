import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Stopwatch;
import org.junit.runner.Description;
import scala.Tuple2;

/** A test that must leave nothing of libask in the executors. */
public abstract class ClusterCase {
  final JavaSparkContext spark = Cluster.spark;
  final Witness witness = Cluster.witness;

  @Rule
  public final Stopwatch progress = new Stopwatch() {
    @Override
    protected void finished(long nanoseconds, Description test) {
      System.out.printf("%s: %.1f s%n", test, nanoseconds / 1e9);
    }
  };

  @Before
  public void startAfresh() {
    Cluster.awaitExecutors();
    witness.forget();
  }

  @After
  public void leaveNothing() {
    spark.sc().getLocalProperties().clear();
    Cluster.speculate(false);
    assertNoRemains();
  }

  static void assertNoRemains() {
    for (ProcessHandle executor : Cluster.executors()) {
      Patience.untilEmpty("an executor's share of libask", () -> Remains.ofLibask(executor));
    }
  }

  void set(String setting, Object value) {
    spark.setLocalProperty("spark.ask." + setting, value == null ? null : value.toString());
  }

  /** Refuses a key that comes twice. Arrays become buffers, which compare by their contents. */
  static <K, V> Map<Object, V> mapOf(List<Tuple2<K, V>> pairs) {
    Map<Object, V> map = new HashMap<>();
    for (Tuple2<K, V> pair : pairs) {
      map.put(pair._1() instanceof byte[] bytes ? ByteBuffer.wrap(bytes) : pair._1(), pair._2());
    }
    assertEquals("distinct keys", pairs.size(), map.size());
    return map;
  }

  static <K, V> Map<Object, V> mapOf(JavaPairRDD<K, V> pairs) {
    return mapOf(pairs.collect());
  }

  static <K> Map<Object, Long> sparksSums(JavaPairRDD<K, Long> pairs) {
    return mapOf(pairs.reduceByKey(Long::sum, 1));
  }

  /** As text, which tells -0.0 from 0.0. */
  static List<String> rowsOf(Dataset<Row> frame) {
    return frame.collectAsList()
        .stream()
        .map(
            row -> Arrays.deepToString(IntStream.range(0, row.size()).mapToObj(row::get).toArray()))
        .sorted()
        .toList();
  }

  static void assertSameTable(Dataset<Row> expected, Dataset<Row> actual) {
    assertEquals(expected.schema(), actual.schema());
    assertEquals(rowsOf(expected), rowsOf(actual));
  }

  /** These two judge all that happened since the last of them. */
  void assertWentThroughLibask() {
    assertEquals(List.of(), witness.warnings);
    assertEquals(0, witness.metric(Witness.FALLEN_BACK));
    assertTrue(witness.metric(Witness.SENT) > 0);
    witness.forget();
  }

  void assertFellBack(String cause) {
    assertTrue(witness.metric(Witness.FALLEN_BACK) > 0);
    assertWarned("goes through Spark's own shuffle from now on: .*(" + cause + ")");
  }

  void assertStartedAgain(String cause) {
    assertEquals(0, witness.metric(Witness.FALLEN_BACK));
    assertTrue(witness.metric(Witness.SENT) > 0);
    assertWarned("starts again: .*(" + cause + ")");
  }

  void assertWarned(String pattern) {
    assertTrue(witness.warnings + " lacks " + pattern,
               witness.warnings.stream().anyMatch(each -> each.matches("(?s).*" + pattern + ".*")));
    witness.forget();
  }

  static void assertFails(Class<? extends Exception> type, String part, ThrowingRunnable action) {
    String message = assertThrows(type, action).getMessage();
    assertTrue(message, message.contains(part));
  }
}
