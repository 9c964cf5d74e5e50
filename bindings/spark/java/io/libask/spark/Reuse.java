package io.libask.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.execution.SQLExecution;
import org.apache.spark.sql.execution.SparkPlan;
import scala.runtime.BoxedUnit;

/** Gives the equal aggregations of one query one result, as Spark does for equal exchanges. */
final class Reuse {
  /** By the id of the query's execution. */
  private static final Map<Long, Map<SparkPlan, RDD<InternalRow>>> RESULTS =
      new ConcurrentHashMap<>();

  private Reuse() {}

  static void forget(long execution) {
    RESULTS.remove(execution);
  }

  static RDD<InternalRow> of(SparkPlan node, Supplier<RDD<InternalRow>> compute) {
    String id = node.sparkContext().getLocalProperty(SQLExecution.EXECUTION_ID_KEY());
    QueryExecution query = id == null ? null : SQLExecution.getQueryExecution(Long.parseLong(id));
    if (query == null || !node.conf().exchangeReuseEnabled() || !isOneOfSeveral(node, query)) {
      return compute.get();
    }
    Map<SparkPlan, RDD<InternalRow>> results =
        RESULTS.computeIfAbsent(Long.valueOf(id), absent -> new ConcurrentHashMap<>());
    RDD<InternalRow> known = results.get(node.canonicalized());
    if (known != null) {
      return known;
    }
    // That runs no task of this node, but may come here again for one beneath it.
    RDD<InternalRow> own = compute.get();
    return results.computeIfAbsent(node.canonicalized(), absent -> own);
  }

  /**
   * A stream's own code runs under the stream's query, and may change a table between two reads.
   */
  private static boolean isOneOfSeveral(SparkPlan node, QueryExecution query) {
    List<LogicalPlan> plans = new ArrayList<>(Scala.listOf(query.optimizedPlan().subqueriesAll()));
    plans.add(query.optimizedPlan());
    List<LogicalPlan> aggregates = new ArrayList<>();
    plans.forEach(plan -> plan.foreach(each -> {
      if (each instanceof Aggregate) {
        aggregates.add(each);
      }
      return BoxedUnit.UNIT;
    }));
    return aggregates.size() > 1 &&
        node.logicalLink().exists(
            own -> aggregates.stream().anyMatch(each -> each.output().equals(own.output())));
  }
}
