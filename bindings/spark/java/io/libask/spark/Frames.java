package io.libask.spark;

import io.libask.Op;
import java.util.List;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.functions;

/**
 * Aggregates a DataFrame. The logical plan is that of Spark's own groupBy, with a {@link Mark}, so
 * all that Spark derives from it is the same. Only {@link AskStrategy} tells the two apart.
 */
final class Frames {
  private Frames() {}

  static Dataset<Row> aggregate(Dataset<?> frame, Column[] keys, Column value, Op op) {
    Dataset<Row> totals = frame.groupBy(keys).agg(functions.call_function(op.toString(), value));
    if (Layer.isRemote(frame.sparkSession())) {
      return totals; // The server's extension plans it.
    }
    LogicalPlan plan = totals.queryExecution().analyzed();
    // The analyzer may put projections above it, but none of the input's nodes.
    Aggregate node = (Aggregate)plan.find(each -> each instanceof Aggregate).get();
    Settings settings = AskStrategy.settingsOf(frame.sparkSession());
    String obstacle = Aggregation.of(node).obstacle();
    if (obstacle != null) {
      AskStrategy.explain(List.of(totals.columns()), obstacle);
    } else if (settings.enabled()) {
      AskStrategy.planMarkedIn(frame.sparkSession());
      return Layer.frameOf(frame.sparkSession(), marked(plan, new Mark(settings)));
    }
    return totals;
  }

  private static LogicalPlan marked(LogicalPlan plan, Mark mark) {
    return plan instanceof Aggregate node ? mark.putOn(node)
                                          : plan.mapChildren(child -> marked(child, mark));
  }
}
