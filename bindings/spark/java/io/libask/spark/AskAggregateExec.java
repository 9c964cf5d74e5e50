package io.libask.spark;

import io.libask.spark.Metric.Meters;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.plans.physical.SinglePartition$;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.metric.SQLMetric;
import org.apache.spark.sql.execution.metric.SQLMetrics;
import scala.collection.immutable.HashMap;
import scala.collection.immutable.Map;

/**
 * Stands for Spark's partial aggregate, exchange and final aggregate. Its child is an {@link
 * AskColumnsExec}, and its rows are as {@link Query} describes them.
 */
public final class AskAggregateExec extends AskNode {
  private static final long serialVersionUID = 1;
  private static final int MAPS_A_PARTITION = 8;

  private final Query query;
  private final scala.collection.immutable.List<Attribute> output;
  private final Settings settings;
  private final String description;
  private Meters meters;

  public AskAggregateExec(Query query, scala.collection.Seq<Attribute> output, SparkPlan child,
                          Settings settings, String description) {
    super(child);
    this.query = query;
    this.output = output.toList();
    this.settings = settings;
    this.description = description;
  }

  @Override
  public RDD<InternalRow> doExecute() {
    return Reuse.of(this, () -> {
      RDD<InternalRow> input = child.execute();
      // The child fills the columns as it looks for a first row.
      return TotalsRdd.of(input,
                          (rows, columns)
                              -> rows.hasNext(),
                          query, partitionsFor(input.getNumPartitions()), settings, meters());
    });
  }

  /**
   * About what adaptive execution leaves of a shuffle's partitions, without knowing their sizes.
   */
  private int partitionsFor(int maps) {
    if (settings.partitions() > 0) {
      return settings.partitions();
    } else if (child.outputPartitioning() == SinglePartition$.MODULE$) {
      return 1; // As in Spark, where a job may count on one file after coalesce(1).
    }
    int wanted = Math.max(sparkContext().defaultParallelism(), maps / MAPS_A_PARTITION);
    return Math.min(wanted, Math.min(conf().numShufflePartitions(), TotalsRdd.MOST_PARTITIONS));
  }

  private synchronized Meters meters() {
    SparkContext spark = sparkContext();
    if (meters == null) {
      meters = Meters.of(metric
                         -> metric == Metric.BYTES || metric == Metric.MEMORY
                                ? SQLMetrics.createSizeMetric(spark, metric.title, -1)
                                : SQLMetrics.createMetric(spark, metric.title));
    }
    return meters;
  }

  @Override
  public Map<String, SQLMetric> metrics() {
    HashMap<String, SQLMetric> metrics = new HashMap<>();
    for (Metric metric : Metric.values()) {
      metrics = metrics.updated(metric == Metric.OUTPUT ? "numOutputRows" : metric.name(),
                                (SQLMetric)meters().all().get(metric));
    }
    return metrics;
  }

  @Override
  public scala.collection.immutable.List<Attribute> output() {
    return output;
  }

  @Override
  public AttributeSet producedAttributes() {
    return outputSet();
  }

  @Override
  public SparkPlan doCanonicalize() {
    List<Attribute> numbered = new ArrayList<>();
    output.foreach(
        each
        -> numbered.add((Attribute)each.withExprId(ExprId.apply(numbered.size())).canonicalized()));
    return new AskAggregateExec(query, Scala.seqOf(numbered), child.canonicalized(), settings, "");
  }

  @Override
  public String argString(int maxFields) {
    return description;
  }

  @Override
  SparkPlan withChild(SparkPlan newChild) {
    return new AskAggregateExec(query, output, newChild, settings, description);
  }

  @Override
  List<Object> elements() {
    return List.of(query, output, child);
  }

  /** The settings hold a key, and change no result, so they are neither printed nor compared. */
  @Override
  public scala.collection.immutable.List<Object> otherCopyArgs() {
    return Scala.seqOf(List.of(settings, description));
  }
}
