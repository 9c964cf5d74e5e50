package io.libask.spark;

import io.libask.Task;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.ExperimentalMethods;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.physical.ClusteredDistribution;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.catalyst.trees.TreeNodeTag;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.SparkStrategy;
import org.apache.spark.sql.execution.exchange.EnsureRequirements;
import org.slf4j.LoggerFactory;
import scala.Option;

/** Plans the aggregates that libask can compute. Spark's own strategies get all others. */
final class AskStrategy extends SparkStrategy {
  private static final AskStrategy FOR_MARKED = new AskStrategy(null);

  private static final TreeNodeTag<Verdict> VERDICT = new TreeNodeTag<>("libask's verdict");

  /**
   * It takes a plan of the input, which Spark may then plan again. Were it not kept, each nested
   * aggregate would double the time. Spark copies tags to nodes with other inputs.
   */
  private record Verdict(int input, boolean needsNoShuffle) implements Serializable {}

  /** Null in the one that takes only marked aggregates. */
  private final SparkSession session;

  private AskStrategy(SparkSession session) {
    this.session = session;
  }

  /** Throws if the native library cannot be loaded. */
  static void requireLibrary() {
    Task.partitionOf(new byte[0], 0, 1);
  }

  static void injectInto(SparkSessionExtensions extensions) {
    extensions.injectPlannerStrategy(AskStrategy::new);
  }

  /** The session's later clones inherit it. */
  static synchronized void planMarkedIn(SparkSession session) {
    ExperimentalMethods methods = session.experimental();
    List<SparkStrategy> strategies = new ArrayList<>(Scala.listOf(methods.extraStrategies()));
    if (!strategies.contains(FOR_MARKED)) {
      strategies.add(FOR_MARKED);
      methods.extraStrategies_$eq(Scala.seqOf(strategies));
    }
  }

  static Settings settingsOf(SparkSession session) {
    return Settings.of(session.sparkContext(), key -> session.conf().get(key, (String)null));
  }

  static void explain(Object what, String reason) {
    LoggerFactory.getLogger(Ask.class).warn("Spark itself computes {}: {}", what, reason);
  }

  @Override
  public scala.collection.immutable.List<SparkPlan> apply(LogicalPlan plan) {
    SparkPlan ours = null;
    if (plan instanceof Aggregate node) {
      ours = planMarked(node);
      ours = ours == null && session != null ? planAny(node) : ours;
    }
    return ours == null ? Scala.nil() : Scala.seqOf(List.of(ours));
  }

  /** The optimizer may have changed the node since it was marked, so it is judged anew. */
  private SparkPlan planMarked(Aggregate node) {
    Mark mark = Mark.of(node);
    Aggregation aggregation = mark == null ? null : Aggregation.of(node);
    return aggregation == null || aggregation.obstacle() != null || aggregation.hasDistinct()
        ? null
        : new Translation(aggregation, true).plan(planLater(aggregation.input()), mark.settings());
  }

  private SparkPlan planAny(Aggregate node) {
    Settings settings = settingsOf(session);
    if (!settings.enabled()) {
      return null;
    }
    Aggregation aggregation = Aggregation.of(node);
    String obstacle = aggregation.obstacle();
    obstacle = obstacle != null ? obstacle : Coordinator.of(session.sparkContext()).obstacle();
    if (obstacle == null) {
      SparkPlan rows = planLater(aggregation.input());
      int input = System.identityHashCode(aggregation.input());
      Verdict verdict = node.getTagValue(VERDICT).getOrElse(() -> null);
      if (verdict == null || verdict.input() != input) {
        rows = session.sessionState().planner().plan(aggregation.input()).next();
        node.setTagValue(VERDICT, verdict = new Verdict(input, needsNoShuffle(aggregation, rows)));
      }
      if (!verdict.needsNoShuffle()) {
        return aggregation.hasDistinct() ? planLater(Distinct.rewrite(aggregation))
                                         : new Translation(aggregation, false).plan(rows, settings);
      }
      obstacle = "its input is already partitioned by its keys";
    }
    if (settings.explainFallback()) {
      explain(aggregation.results(), obstacle);
    }
    return null;
  }

  /** Spark then moves no row, and later steps may gain from that partitioning too. */
  private static boolean needsNoShuffle(Aggregation aggregation, SparkPlan rows) {
    List<Expression> keys = aggregation.keys().stream().map(key -> (Expression)key).toList();
    Partitioning partitioning =
        new EnsureRequirements(true, Option.empty()).apply(rows).outputPartitioning();
    return !keys.isEmpty() && partitioning.numPartitions() > 1 &&
        partitioning.satisfies(new ClusteredDistribution(Scala.seqOf(keys), false, Option.empty()));
  }
}
