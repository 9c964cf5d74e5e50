import static org.apache.spark.sql.functions.expr;

import io.libask.Op;
import io.libask.spark.Ask;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Sums a Parquet table's values by key. */
final class Sums {
  private Sums() {}

  /** The shape is KIND-BITS-ROWS. Keys are random 64-bit numbers, or those in base 36. */
  static void generate(SparkSession spark, String shape, String output) {
    String[] fields = shape.split("-");
    String number = "xxhash64(pmod(xxhash64(id), " + (1L << Integer.parseInt(fields[1])) + "))";
    String key = fields[0].equals("string") ? "conv(" + number + ", 10, 36)" : number;
    spark.range(0, Long.parseLong(fields[2]), 1, Jobs.CORES)
        .selectExpr(key + " AS key", "1 + pmod(xxhash64(id, 1), 10000) AS value")
        .write()
        .mode("overwrite")
        .parquet(output);
  }

  private static Dataset<Row> read(SparkSession spark, String input) {
    // One map task a core, so that each key is shuffled as few times as it can be.
    spark.conf().set("spark.sql.files.maxPartitionBytes", Long.MAX_VALUE);
    return spark.read().parquet(input);
  }

  /** Stands for the rest of a job, which reads every key and total. */
  private static void digest(Dataset<Row> totals, String output) throws IOException {
    Row digest = totals.toDF("key", "total")
                     .agg(expr("count(*)"), expr("bit_xor(xxhash64(key, total))"))
                     .collectAsList()
                     .get(0);
    Files.writeString(Path.of(output, "digest"), digest.mkString(" "));
  }

  static void scan(SparkSession spark, String input) {
    read(spark, input).write().format("noop").mode("overwrite").save();
  }

  static void sum(SparkSession spark, String input, String output) throws IOException {
    digest(read(spark, input).groupBy("key").sum("value"), output);
  }

  static void aggregate(SparkSession spark, String input, String output) throws IOException {
    digest(Ask.aggregate(read(spark, input), List.of("key"), "value", Op.SUM), output);
  }
}
