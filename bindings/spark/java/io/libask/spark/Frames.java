package io.libask.spark;

import io.libask.Op;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.functions;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.slf4j.LoggerFactory;

/** Aggregates a DataFrame. Spark's own plan checks the columns, and gives the result's schema. */
final class Frames {
  private Frames() {}

  static Dataset<Row> aggregate(Dataset<?> frame, List<String> keyNames, String valueName, Op op) {
    Column[] keys = keyNames.stream().map(frame::col).toArray(Column[] ::new);
    Column value = frame.col(valueName);
    Dataset<Row> own = frame.groupBy(keys).agg(functions.call_function(op.toString(), value));
    RowCodec codec = RowCodec.of(own.schema());
    String obstacle = obstacleOf(frame, keys.length, value, op, codec, own);
    if (obstacle != null) {
      LoggerFactory.getLogger(Ask.class).warn("Spark itself computes {}({}): {}", op, valueName,
                                              obstacle);
      return own;
    }
    SparkSession session = (SparkSession)frame.sparkSession();
    Settings settings = Settings.of(
        session.sparkContext(),
        key -> session.conf().get(key, key.equals("spark.ask.layout") ? codec.layout() : null));
    if (!settings.enabled()) {
      return own;
    }
    Column number = (op == Op.COUNT ? value.isNotNull() : value).cast(DataTypes.LongType);
    Column[] columns = Stream.concat(Stream.of(keys), Stream.of(number)).toArray(Column[] ::new);
    RDD<InternalRow> totals = TotalsRdd.of(frame.select(columns).queryExecution().toRdd(), codec,
                                           Scala.tagOf(InternalRow.class), op, 0, settings);
    return session.internalCreateDataFrame(totals, own.schema(), false);
  }

  private static String obstacleOf(Dataset<?> frame, int keys, Column value, Op op, RowCodec codec,
                                   Dataset<Row> own) {
    DataType valueType = frame.select(value).schema().fields()[0].dataType();
    if (!(frame.sparkSession() instanceof SparkSession) || frame.isStreaming()) {
      return "libask takes neither a stream nor a Spark Connect session";
    } else if (keys == 0 || own.schema().size() != keys + 1) {
      return "the result has no key columns";
    } else if (op != Op.COUNT && !ColumnKind.isInteger(valueType)) {
      return "libask takes integers, and the column is " + valueType.simpleString();
    }
    return codec == null ? "libask takes no nested or collated keys, and the result is " +
                               own.schema().simpleString()
                         : null;
  }
}
