package io.libask.spark;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.ExperimentalMethods;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.SparkStrategy;
import scala.collection.immutable.Seq;

/** Plans the marked aggregates that libask can compute. Spark's own strategies get all others. */
final class AskStrategy extends SparkStrategy {
  private static final AskStrategy INSTANCE = new AskStrategy();

  private AskStrategy() {}

  /** The session's later clones inherit it. */
  static synchronized void addTo(SparkSession session) {
    ExperimentalMethods methods = session.experimental();
    List<SparkStrategy> strategies = new ArrayList<>(Scala.listOf(methods.extraStrategies()));
    if (!strategies.contains(INSTANCE)) {
      strategies.add(INSTANCE);
      methods.extraStrategies_$eq(Scala.seqOf(strategies));
    }
  }

  @Override
  public Seq<SparkPlan> apply(LogicalPlan plan) {
    Mark mark = plan instanceof Aggregate node ? Mark.of(node) : null;
    // The optimizer may have changed the node since it was marked, so it is judged anew.
    Aggregation aggregation = mark == null ? null : Aggregation.of((Aggregate)plan);
    return Scala.seqOf(
        aggregation == null || aggregation.obstacle() != null
            ? List.of()
            : List.of(aggregation.plan(planLater(aggregation.input()), mark.settings)));
  }
}
