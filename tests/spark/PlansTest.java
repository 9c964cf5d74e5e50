import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import io.libask.Op;
import io.libask.spark.Ask;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.AnalysisException;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Observation;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.ExplainMode;
import org.apache.spark.sql.streaming.Trigger;
import org.junit.Before;
import org.junit.Test;
import scala.concurrent.Await;
import scala.concurrent.duration.Duration;

/** The result of Ask.aggregate, as a part of a larger plan, behaves as that of groupBy. */
public final class PlansTest extends ClusterCase {
  private static final String NODE = "AskAggregate";

  private final SparkSession session = (SparkSession)Cluster.session.newSession();
  private final Dataset<Row> frame =
      session.range(0, 600, 1, 2).selectExpr("id % 5 k", "id v", "id % 7 other");

  @Before
  public void executeAdaptively() {
    session.conf().set("spark.sql.adaptive.enabled", true);
  }

  private static Dataset<Row> own(Dataset<Row> input) {
    return input.groupBy("k").sum("v");
  }

  private static Dataset<Row> ours(Dataset<Row> input) {
    return Ask.aggregate(input, List.of("k"), "v", Op.SUM);
  }

  private static String planOf(Dataset<Row> query) {
    return query.queryExecution().executedPlan().toString();
  }

  /** Returns our query, once it has run. */
  private Dataset<Row> assertAsGroupBy(Dataset<Row> input, UnaryOperator<Dataset<Row>> then) {
    Dataset<Row> query = then.apply(ours(input));
    assertSameTable(then.apply(own(input)), query);
    assertWentThroughLibask();
    return query;
  }

  private void assertLeftToSpark(Dataset<Row> expected, Dataset<Row> query) {
    assertSameTable(expected, query);
    assertFalse(planOf(query), planOf(query).contains(NODE));
  }

  private String newTable() {
    String name = "t" + UUID.randomUUID().toString().replace("-", "");
    session.sql("create table " + name + " using parquet as select 'a' k, 1L v, 0 other");
    return name;
  }

  private static Path folderWith(String csv) throws IOException {
    Path folder = Files.createTempDirectory(Cluster.folder, "csv");
    Files.writeString(folder.resolve("part.csv"), csv);
    return folder;
  }

  @Test
  public void itsInputIsNotOverwritten() {
    String table = newTable();
    List<Consumer<Dataset<Row>>> writes = List.of(
        totals
        -> totals.write().mode("overwrite").saveAsTable(table),
        totals
        -> totals.withColumn("other", expr("0")).write().mode("overwrite").insertInto(table));
    for (Consumer<Dataset<Row>> write : writes) {
      Dataset<Row> input = session.table(table);
      assertEquals(
          assertThrows(AnalysisException.class, () -> write.accept(own(input))).getCondition(),
          assertThrows(AnalysisException.class, () -> write.accept(ours(input))).getCondition());
    }
    assertEquals(List.of("[a, 1, 0]"), rowsOf(session.table(table)));
  }

  @Test
  public void eachQueryAndEachCacheSeesAnInsert() {
    String table = newTable();
    Dataset<Row> totals = ours(session.table(table));
    assertEquals(List.of("[a, 1]"), rowsOf(totals.select("*")));
    session.sql("insert into " + table + " values ('a', 100, 0)");
    assertEquals(List.of("[a, 101]"), rowsOf(totals.select("*")));
    assertWentThroughLibask();
    try {
      assertEquals(List.of("[a, 101]"), rowsOf(totals.cache().select("*")));
      assertWentThroughLibask();
      assertEquals(List.of("[a, 101]"), rowsOf(ours(session.table(table))));
      assertEquals("read again despite the cache", 0, witness.metric(Witness.PUSHED));
      session.sql("insert into " + table + " values ('a', 1000, 0)");
      assertEquals(List.of("[a, 1101]"), rowsOf(totals.select("*")));
      assertWentThroughLibask();
    } finally {
      totals.unpersist(true);
    }
  }

  @Test
  public void theSessionsSettingsReachTheExecutors() throws IOException {
    session.conf().set("spark.sql.legacy.timeParserPolicy", "LEGACY");
    Dataset<Row> input = session.read()
                             .schema("k date, v long")
                             .option("dateFormat", "MM/dd/yyyy")
                             .csv(folderWith("1/5/2024,3\n").toString())
                             .distinct();
    assertEquals(List.of("[2024-01-05, 3]"), rowsOf(assertAsGroupBy(input, totals -> totals)));
  }

  @Test
  public void itRunsThroughTheSoftswitchThatWasSetWhenItWasMade() {
    set("backend", "softswitch");
    set("combine", false);
    Dataset<Row> totals = ours(frame);
    set("backend", "imaginary");
    assertSameTable(own(frame), totals);
    assertTrue(witness.metric(Witness.KEPT) > 0);
    assertWentThroughLibask();
  }

  @Test
  public void nothingRunsBeforeAnAction() {
    Dataset<Row> totals = ours(frame.where("raise_error('ran') is null").repartition(2));
    assertFails(Exception.class, "ran", totals::collectAsList);
  }

  @Test
  public void theInputsColumnsNameItsKeys() {
    assertAsGroupBy(frame, totals -> totals.where(frame.col("k").equalTo(1)));
  }

  @Test
  public void filtersAndColumnsArePushedDownAndSizesEstimated() {
    Dataset<Row> input = session.table(newTable());
    String plan = planOf(assertAsGroupBy(input, totals -> totals.where("k = 'a'")));
    assertTrue(plan, plan.contains("EqualTo(k,a)"));
    assertTrue(plan, plan.contains("ReadSchema: struct<k:string,v:bigint>"));
    assertEquals(own(input).queryExecution().optimizedPlan().stats(),
                 ours(input).queryExecution().optimizedPlan().stats());
  }

  @Test
  public void itsTotalsMayBeComputedOnOrLeftOut() {
    assertAsGroupBy(frame, totals -> totals.selectExpr("`sum(v)` / (k + 1) share"));
    assertAsGroupBy(frame, totals -> totals.agg(expr("count(*)")));
    assertAsGroupBy(frame, totals -> totals.orderBy(col("sum(v)").desc()).limit(2));
  }

  /** Spark adds a function that a filter names to the aggregate beneath it. */
  @Test
  public void itsNodeMayGainOtherFunctions() {
    for (String condition :
         List.of("max(other) > 0 and sum(v) > 0", "sum(v) filter (where v < 5) > 2",
                 "try_sum(9223372036854775807 - v) is null")) {
      assertAsGroupBy(frame, totals -> totals.where(condition).select("k"));
    }
    for (String condition : List.of("count(distinct other) = 7", "stddev(v) > 0")) {
      assertLeftToSpark(own(frame).where(condition).select("k"),
                        ours(frame).where(condition).select("k"));
    }
  }

  @Test
  public void aQueryThatUsesItTwiceComputesItOnce() {
    ours(frame).toDF("k", "total").createOrReplaceTempView("totals");
    assertEquals(
        List.of("[4]"),
        rowsOf(session.sql("select k from totals where total = (select max(total) from totals)")));
    assertEquals(600, witness.metric(Witness.PUSHED));
    assertWentThroughLibask();
  }

  @Test
  public void itJoinsWithItselfBetweenAdaptiveStages() {
    session.conf().set("spark.sql.autoBroadcastJoinThreshold", -1);
    session.conf().set("spark.sql.adaptive.autoBroadcastJoinThreshold", "1m");
    String plan = planOf(
        assertAsGroupBy(frame.repartition(2, col("other")),
                        totals -> totals.as("a").join(totals.as("b"), expr("a.k = b.k + 1"))));
    assertTrue(plan, plan.contains("isFinalPlan=true") && plan.contains("BroadcastHashJoin"));
  }

  @Test
  public void onlyEqualAggregatesShareAnExchange() {
    Dataset<Row> least = Ask.aggregate(frame, List.of("k"), "v", Op.MIN).repartition(1),
                 greatest = Ask.aggregate(frame, List.of("k"), "v", Op.MAX).repartition(1);
    Dataset<Row> ownLeast = frame.groupBy("k").min("v");
    assertSameTable(ownLeast.union(ownLeast).union(frame.groupBy("k").max("v")),
                    least.union(least).union(greatest));
    assertEquals(2 * 600, witness.metric(Witness.PUSHED));
    assertWentThroughLibask();
  }

  @Test
  public void aViewServesSubqueriesAndOtherSessions() {
    own(frame).createOrReplaceGlobalTempView("own");
    ours(frame).createOrReplaceGlobalTempView("ours");
    try {
      String query =
          "select id from range(9) where id < (select max(`sum(v)`) % 7 + 1 from global_temp.VIEW)";
      assertSameTable(session.sql(query.replace("VIEW", "own")),
                      session.cloneSession().sql(query.replace("VIEW", "ours")));
      assertWentThroughLibask();
      assertLeftToSpark(own(frame), session.newSession().table("global_temp.ours"));
    } finally {
      session.catalog().dropGlobalTempView("own");
      session.catalog().dropGlobalTempView("ours");
    }
  }

  @Test
  public void aPlainGroupByStaysSparks() {
    assertTrue(planOf(ours(frame)).contains(NODE));
    assertFalse(planOf(own(frame)).contains(NODE));
    assertEquals(2, planOf(ours(frame).groupBy("sum(v)").sum("k")).split(NODE).length);
    set("enabled", false);
    assertFalse(planOf(ours(frame)).contains(NODE));
  }

  @Test
  public void itsPlanCanBeShownWithoutItsSettings() {
    session.conf().set("spark.sql.adaptive.enabled", false);
    var execution = ours(frame).queryExecution();
    for (String text : List.of(execution.explainString(ExplainMode.fromString("extended")),
                               execution.explainString(ExplainMode.fromString("formatted")),
                               execution.analyzed().toJSON() + execution.executedPlan().toJSON())) {
      assertTrue(text, text.contains(NODE) && !text.contains("secret"));
    }
  }

  private static Map<String, Object> await(Observation observation) throws Exception {
    Await.ready(observation.future(), Duration.create(1, TimeUnit.MINUTES));
    return observation.getAsJava();
  }

  /** A fallback would read the input twice. */
  @Test
  public void anObservedInputIsCountedOnce() throws Exception {
    set("memoryLimit", 1);
    Observation observation = new Observation();
    assertSameTable(own(frame), ours(frame.observe(observation, expr("count(*) rows"))));
    assertEquals(Map.of("rows", 600L), await(observation));
    assertWarned("its input is observed");
  }

  @Test
  public void itsResultCanBeObserved() throws Exception {
    Observation observation = new Observation();
    ours(frame).observe(observation, expr("count(*) rows")).collectAsList();
    assertEquals(Map.of("rows", 5L), await(observation));
    assertWentThroughLibask();
  }

  @Test
  public void aBarrierStageUsesSparksShuffle() {
    Dataset<Row> input = FromScala.frameBehindBarrier(session);
    assertSameTable(own(input), ours(input));
    assertFellBack("barrier stage");
  }

  @Test
  public void aStreamIsLeftToSpark() throws Exception {
    Dataset<Row> stream =
        session.readStream().schema("k string, v long").csv(folderWith("a,1\na,2\n").toString());
    ours(stream)
        .writeStream()
        .format("memory")
        .queryName("totals")
        .outputMode("complete")
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    assertEquals(List.of("[a, 3]"), rowsOf(session.table("totals")));
    assertWarned("no stream");
  }
}
