package io.libask.spark;

import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.trees.TreeNode;
import org.apache.spark.sql.catalyst.trees.TreeNodeTag;

/**
 * Says that one of Spark's own Aggregate nodes comes from {@link Ask#aggregate}, and with which
 * settings.
 *
 * <p>It is a tag of the node, its keys and its function. The optimizer drops the first where it
 * makes the node anew, the keys where they are expressions, and the function where nobody reads it.
 */
record Mark(Settings settings) implements Serializable {
  private static final TreeNodeTag<Mark> TAG = new TreeNodeTag<>("libask");

  /**
   * The keys are the input's own attributes, so they are copied. No other plan has the function.
   */
  LogicalPlan putOn(Aggregate node) {
    List<Expression> keys =
        Scala.listOf(node.groupingExpressions()).stream().map(Expression::clone).toList();
    Aggregate marked =
        Layer.aggregate(keys, Scala.listOf(node.aggregateExpressions()), node.child());
    bearersIn(marked).forEach(bearer -> bearer.setTagValue(TAG, this));
    return marked;
  }

  /** Null if the node has none. */
  static Mark of(Aggregate node) {
    return bearersIn(node)
        .map(bearer -> bearer.getTagValue(TAG).<Mark>getOrElse(() -> null))
        .filter(Objects::nonNull)
        .findAny()
        .orElse(null);
  }

  private static Stream<TreeNode<?>> bearersIn(Aggregate node) {
    return Stream
        .<Stream<? extends TreeNode<?>>>of(
            Stream.of(node), Scala.listOf(node.groupingExpressions()).stream(),
            Scala.listOf(node.expressions()).stream().flatMap(Mark::functionsIn))
        .flatMap(bearers -> bearers);
  }

  private static Stream<Expression> functionsIn(Expression expression) {
    return expression instanceof AggregateExpression
        ? Stream.of(expression)
        : Scala.listOf(expression.children()).stream().flatMap(Mark::functionsIn);
  }

  /** The settings hold a key. */
  @Override
  public String toString() {
    return "libask";
  }
}
