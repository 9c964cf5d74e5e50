import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.sum;
import static org.apache.spark.sql.functions.xxhash64;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/**
 * Stands for the rest of a job, which reads every cell of a result. It sums 1 as "rows", a hash of
 * the columns that are not doubles as "hash", and each column of doubles, weighted by that hash, as
 * "doubles N". Only the last depend on how sums are rounded.
 */
final class Digest {
  /** A double holds the sum of 2^25 such hashes exactly. */
  private static final long HASH_MASK = (1 << 28) - 1;

  private Digest() {}

  private static Dataset<Row> termsOf(Dataset<Row> result) {
    List<Column> exact = new ArrayList<>(List.of(lit(0))), doubles = new ArrayList<>();
    for (StructField field : result.schema().fields()) {
      Column column = col("`" + field.name() + "`");
      (field.dataType().equals(DataTypes.DoubleType) ? doubles : exact).add(column);
    }
    Column hash = xxhash64(exact.toArray(Column[] ::new)).bitwiseAND(HASH_MASK);
    List<Column> terms = new ArrayList<>(List.of(lit(1).as("rows"), hash.as("hash")));
    for (Column column : doubles) {
      terms.add(column.multiply(hash).as("doubles " + terms.size()));
    }
    return result.select(terms.toArray(Column[] ::new));
  }

  private static Map<String, Double> total(Dataset<Row> terms) {
    Map<String, Double> totals = new HashMap<>();
    String[] names = terms.columns();
    for (Row row : terms.collectAsList()) {
      for (int i = 0; i < names.length; i++) {
        totals.merge(names[i], row.<Number>getAs(i).doubleValue(), Double::sum);
      }
    }
    return totals;
  }

  /** For a small result, whose time one more stage would blur. */
  static Map<String, Double> inDriver(Dataset<Row> result) {
    return total(termsOf(result));
  }

  static Map<String, Double> inExecutors(Dataset<Row> result) {
    Dataset<Row> terms = termsOf(result);
    return total(terms.select(
        Arrays.stream(terms.columns()).map(name -> sum(name).as(name)).toArray(Column[] ::new)));
  }
}
