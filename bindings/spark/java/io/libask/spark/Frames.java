package io.libask.spark;

import io.libask.Op;
import java.util.List;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.functions;
import org.slf4j.LoggerFactory;

/**
 * Aggregates a DataFrame. The logical plan is that of Spark's own groupBy, with a {@link Mark}, so
 * all that Spark derives from it is the same. Only {@link AskStrategy} tells the two apart.
 */
final class Frames {
  private Frames() {}

  static Dataset<Row> aggregate(Dataset<?> frame, Column[] keys, Column value, Op op) {
    Dataset<Row> own = frame.groupBy(keys).agg(functions.call_function(op.toString(), value));
    if (!(frame.sparkSession() instanceof SparkSession session)) {
      return leaveToSpark(own, "libask takes no Spark Connect session");
    }
    LogicalPlan plan = own.queryExecution().analyzed();
    // The analyzer may put projections above it, but none of the input's nodes.
    Aggregate node = (Aggregate)plan.find(each -> each instanceof Aggregate).get();
    Aggregation aggregation = Aggregation.of(node);
    String obstacle = aggregation.obstacle();
    if (obstacle != null) {
      return leaveToSpark(own, obstacle);
    }
    String layout = RowCodec.of(aggregation.columns()).layout();
    Settings settings =
        Settings.of(session.sparkContext(),
                    key -> session.conf().get(key, key.equals("spark.ask.layout") ? layout : null));
    if (!settings.enabled()) {
      return own;
    }
    AskStrategy.addTo(session);
    return org.apache.spark.sql.classic.Dataset.ofRows(session, marked(plan, new Mark(settings)));
  }

  private static LogicalPlan marked(LogicalPlan plan, Mark mark) {
    return plan instanceof Aggregate node ? mark.putOn(node)
                                          : plan.mapChildren(child -> marked(child, mark));
  }

  private static Dataset<Row> leaveToSpark(Dataset<Row> own, String reason) {
    LoggerFactory.getLogger(Ask.class).warn("Spark itself computes {}: {}", List.of(own.columns()),
                                            reason);
    return own;
  }
}
