import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.apache.spark.sql.functions.col;

import io.libask.Op;
import io.libask.spark.Ask;
import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.TextInputFormat;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/**
 * Counts a text's words.
 *
 * <p>Words are never decoded as UTF-8, which would merge malformed ones. Latin-1 maps bytes to
 * characters one to one, and is what the JVM keeps in a String anyway.
 */
final class WordCount {
  private interface WordMaker<T> {
    T make(byte[] line, int start, int end);
  }

  private WordCount() {}

  private static boolean isSpace(byte b) {
    return b == ' ' || (b >= '\t' && b <= '\r');
  }

  private static <T> Iterator<T> split(byte[] line, int size, WordMaker<T> maker) {
    List<T> words = new ArrayList<>();
    for (int at = 0; at < size; at++) {
      int start = at;
      while (at < size && !isSpace(line[at])) {
        at++;
      }
      if (at > start) {
        words.add(maker.make(line, start, at));
      }
    }
    return words.iterator();
  }

  private static Tuple2<String, Long> pairWithOne(byte[] line, int start, int end) {
    return new Tuple2<>(new String(line, start, end - start, ISO_8859_1), 1L);
  }

  private static Writer openPart(String directory) throws IOException {
    Path part = Path.of(directory, "part-" + TaskContext.getPartitionId());
    return Files.newBufferedWriter(part, ISO_8859_1);
  }

  /** How many map tasks there are, and how many partitions the result has. */
  private static int widthOf(SparkSession spark) {
    return Integer.parseInt(spark.conf().get("spark.sql.shuffle.partitions"));
  }

  private static long splitSizeOf(SparkSession spark, String input) throws IOException {
    return Files.size(Path.of(input)) / widthOf(spark) + 1;
  }

  private static JavaPairRDD<String, Long> pairsOf(SparkSession spark, String input)
      throws IOException {
    JavaSparkContext context = JavaSparkContext.fromSparkContext(spark.sparkContext());
    context.hadoopConfiguration().setLong("mapreduce.input.fileinputformat.split.minsize",
                                          splitSizeOf(spark, input));
    return context
        .hadoopFile(input, TextInputFormat.class, LongWritable.class, Text.class, widthOf(spark))
        .flatMapToPair(
            line -> split(line._2().getBytes(), line._2().getLength(), WordCount::pairWithOne));
  }

  private static void write(JavaPairRDD<String, Long> totals, String output) {
    totals.foreachPartition(counts -> {
      try (Writer part = openPart(output)) {
        while (counts.hasNext()) {
          Tuple2<String, Long> count = counts.next();
          part.write(count._1() + "\t" + count._2() + "\n");
        }
      }
    });
  }

  static void split(SparkSession spark, String input) throws IOException {
    pairsOf(spark, input).count();
  }

  static void reduceByKey(SparkSession spark, String input, String output) throws IOException {
    write(pairsOf(spark, input).reduceByKey(Long::sum, widthOf(spark)), output);
  }

  static void sumByKey(SparkSession spark, String input, String output) throws IOException {
    write(Ask.byKey(pairsOf(spark, input), Op.SUM, widthOf(spark)), output);
  }

  static void groupBy(SparkSession spark, String input, String output) throws IOException {
    spark.conf().set("spark.sql.files.maxPartitionBytes", splitSizeOf(spark, input));
    FlatMapFunction<byte[], byte[]> words = line -> split(line, line.length, Arrays::copyOfRange);
    ForeachPartitionFunction<Row> write = counts -> {
      try (Writer part = openPart(output)) {
        while (counts.hasNext()) {
          Row count = counts.next();
          part.write(new String((byte[])count.get(0), ISO_8859_1) + "\t" + count.getLong(1) + "\n");
        }
      }
    };
    // The casts keep the bytes as they are, and Spark's fast hash map takes strings but not binary.
    spark.read()
        .text(input)
        .select(col("value").cast("binary"))
        .as(Encoders.BINARY())
        .flatMap(words, Encoders.BINARY())
        .groupBy(col("value").cast("string").as("word"))
        .count()
        .select(col("word").cast("binary"), col("count"))
        .foreachPartition(write);
  }
}
