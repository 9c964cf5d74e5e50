import static org.junit.Assert.assertEquals;

import io.libask.Op;
import io.libask.spark.Ask;
import java.io.IOException;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.spark.api.java.function.FilterFunction;
import org.apache.spark.sql.AnalysisException;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.functions;
import org.junit.Before;
import org.junit.Test;

/** Ask.aggregate against groupBy. */
public final class FramesTest extends ClusterCase {
  /** Key 0 has only nulls, key 1 has some, and a null key has values. */
  private static final String KEY = "nullif(id % 5, 4) k",
                              VALUE = "if(id % 5 = 0 or id % 10 = 1, null, id % 200 - 100)";

  private static Dataset<Row> frameOf(String... columns) {
    return Cluster.session.range(0, 600, 1, 2).selectExpr(columns);
  }

  /** Takes each of the values in turn, and null. */
  private static String oneOf(String type, String values) {
    return "cast(get(array(%s), cast(id %% (size(array(%1$s)) + 1) as int)) as %s)".formatted(
        values, type);
  }

  /** The last column is the value, and the others are the keys. */
  private static void assertAsSpark(Dataset<Row> frame, Op op) {
    List<String> columns = List.of(frame.columns());
    int last = columns.size() - 1;
    assertAsSpark(frame, columns.subList(0, last), columns.get(last), op);
  }

  private static void assertAsSpark(Dataset<Row> frame, List<String> keys, String value, Op op) {
    assertSameTable(frame.groupBy(keys.stream().map(functions::col).toArray(Column[] ::new))
                        .agg(functions.expr(op + "(" + value + ")")),
                    Ask.aggregate(frame, keys, value, op));
  }

  @Before
  public void embedTheSwitch() {
    set("backend", "softswitch");
  }

  @Test
  public void eachOperatorFollowsSqlsRulesForNulls() {
    assertAsSpark(frameOf(KEY, "int(" + VALUE + ") v"), Op.SUM);
    assertAsSpark(frameOf(KEY, "tinyint(" + VALUE + ") v"), Op.MIN);
    assertAsSpark(frameOf(KEY, "smallint(" + VALUE + ") v"), Op.MAX);
    assertAsSpark(frameOf(KEY, "string(" + VALUE + ") v"), Op.COUNT);
    assertWentThroughLibask();
  }

  @Test
  public void aCountOfAllColumnsCountsRows() {
    assertAsSpark(frameOf(KEY), List.of("k"), "*", Op.COUNT);
    assertAsSpark(frameOf(KEY, VALUE + " v"), List.of("k"), "*", Op.COUNT);
    assertWentThroughLibask();
  }

  @Test
  public void keysAndValuesMayBeExpressions() {
    Dataset<Row> frame = frameOf("date_add('2024-01-01', int(id)) day", VALUE + " qty");
    Column[] keys = {functions.month(frame.col("day")), functions.expr("qty > 0").as("gain"),
                     functions.lit("all")};
    Column value = functions.expr("nullif(qty * 2, 4)");
    assertSameTable(frame.groupBy(keys).agg(functions.sum(value)),
                    Ask.aggregate(frame, keys, value, Op.SUM));
    assertWentThroughLibask();
  }

  @Test
  public void aKeyMayBeTheValueAndComeTwice() {
    assertAsSpark(frameOf(KEY), List.of("k", "k"), "k", Op.MAX);
    assertWentThroughLibask();
  }

  @Test
  public void nullsSurviveAFallback() {
    Cluster.session.conf().set("spark.ask.memoryLimit", "1");
    try {
      assertAsSpark(frameOf(KEY, VALUE + " v"), Op.SUM);
    } finally {
      Cluster.session.conf().unset("spark.ask.memoryLimit");
    }
    assertFellBack("memory limit");
  }

  private static Dataset<Row> withEveryKindOfKey() {
    return frameOf(oneOf("boolean", "true, false") + " a", oneOf("tinyint", "-128, 0, 127") + " b",
                   oneOf("smallint", "-32768, 0, 32767") + " c",
                   oneOf("int", "-2147483648, 0, 2147483647") + " d",
                   oneOf("bigint", "-9223372036854775808, 0, 9223372036854775807") + " e",
                   oneOf("float", "'1.5', '-inf', 'NaN'") + " f",
                   oneOf("double", "'1e-320', 'inf', 'NaN'") + " g",
                   oneOf("decimal(5, 2)", "-1.28, 0, 999.99") + " h",
                   oneOf("decimal(38, 3)", "'-1e34', '0.001'") + " i",
                   oneOf("date", "'1969-12-31', '2030-01-01'") + " j",
                   oneOf("timestamp", "'1969-12-31 01:02:03.000004'") + " k",
                   oneOf("timestamp_ntz", "'2030-01-01 01:02:03'") + " l",
                   oneOf("interval year to month", "'-1-2'") + " m",
                   oneOf("interval day to second", "'1 02:03:04.5'") + " n",
                   oneOf("binary", "x'', x'00', x'ff'") + " o",
                   oneOf("string", "'', 'a', '\u00e9\u20ac', 'null '") + " p", "id v");
  }

  @Test
  public void everyKindOfKeyAtOnce() {
    assertAsSpark(withEveryKindOfKey(), Op.SUM);
    assertWentThroughLibask();
  }

  @Test
  public void everyKindOfColumnSurvivesTheSpool() {
    Signal thrown = new Signal();
    Dataset<Row> keys = withEveryKindOfKey()
                            .selectExpr("*", "explode(sequence(1, 20)) q")
                            .selectExpr("*", "if(q = 1, repeat('x', 5000), 'y') r");
    Dataset<Row> failing = keys.filter((FilterFunction<Row>)row -> {
      if (row.<Long>getAs("v") == 299 && thrown.raise()) {
        throw new IOException("a bad disk");
      }
      return true;
    });
    String[] names = "abcdefghijklmnopr".split("");
    assertSameTable(
        keys.groupBy(Stream.of(names).map(functions::col).toArray(Column[] ::new)).sum("q"),
        Ask.aggregate(failing, names, "q", Op.SUM));
    assertStartedAgain("a bad disk");
  }

  /** A job may read some partitions before a fallback, and the others after it. */
  @Test
  public void theFallbackPutsEachKeyInTheSamePartition() {
    Dataset<Row> frame = withEveryKindOfKey().selectExpr("*", "repeat('x', int(v % 3) + 253) q");
    set("backend", null);
    set("partitions", 7);
    for (String keys : List.of("abcdefghijklmnopq", "o")) {
      Supplier<List<String>> placed = ()
          -> rowsOf(Ask.aggregate(frame, keys.split(""), "v", Op.SUM)
                        .selectExpr("*", "spark_partition_id()"));
      set("layout", null);
      List<String> expected = placed.get();
      assertWentThroughLibask();
      set("layout", "imaginary");
      assertEquals(expected, placed.get());
      assertFellBack("imaginary");
    }
  }

  @Test
  public void aSumThatOverflowsNamesItsKeyWithAnsiOnOrOff() {
    for (boolean isAnsi : new boolean[] {true, false}) {
      SparkSession session = Cluster.session.newSession();
      session.conf().set("spark.sql.ansi.enabled", isAnsi);
      Dataset<Row> frame = session.range(0, 2, 1, 2)
                               .selectExpr("'big' a", "int(null) b", "id + 4611686018427387904 v");
      assertFails(Exception.class, "the sum of key big, null is 9223372036854775809",
                  Ask.aggregate(frame, List.of("a", "b"), "v", Op.SUM)::collectAsList);
    }
  }

  @Test
  public void keysDoNotRunIntoEachOther() {
    assertAsSpark(
        frameOf(oneOf("string", "'', 'a', repeat('a', 253), repeat('a', 254), repeat('a', 255)") +
                    " a",
                oneOf("binary", "x'', x'61', x'00', x'ff', x'ffff', x'ff61'") + " b", "id v"),
        Op.SUM);
    assertWentThroughLibask();
  }

  @Test
  public void zerosAndNansAreOneKeyEach() {
    assertAsSpark(frameOf(oneOf("float", "'0.0', '-0.0', 'NaN'") + " a",
                          oneOf("double", "double('-0.0'), 0d, double('NaN'), sqrt(-1d)") + " b",
                          "id v"),
                  Op.SUM);
    assertWentThroughLibask();
  }

  @Test
  public void otherTypesGoToSparkItself() {
    assertAsSpark(frameOf("array(id % 3) k", "id v"), Op.SUM);
    assertWarned("no nested or collated keys");
    assertAsSpark(frameOf("collate(if(id < 10, 'a', 'A'), 'UTF8_LCASE') k", "id v").coalesce(1),
                  Op.SUM);
    assertWarned("no nested or collated keys");
    assertAsSpark(frameOf(KEY, "make_ym_interval(int(id)) v"), Op.SUM);
    assertWarned("no sum of interval");
    assertAsSpark(frameOf("id v"), Op.MAX);
    assertWarned("no key columns");
  }

  @Test
  public void anAbsentColumnIsNamed() {
    assertFails(AnalysisException.class, "absent",
                () -> Ask.aggregate(frameOf("id"), List.of("absent"), "id", Op.SUM));
  }
}
