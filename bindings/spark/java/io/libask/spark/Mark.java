package io.libask.spark;

import java.io.Serializable;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.AggregateHint;
import org.apache.spark.sql.catalyst.trees.TreeNodeTag;
import scala.Option;
import scala.jdk.javaapi.OptionConverters;

/**
 * Says that one of Spark's own Aggregate nodes is meant for libask, and with which settings. It
 * changes nothing of what the node means, so losing it costs only speed.
 *
 * <p>It is both the node's hint and a tag of its function. The optimizer drops the hint where a key
 * is an expression, and the function where nobody reads the totals, as under a count of the rows.
 */
final class Mark extends AggregateHint implements Serializable {
  private static final long serialVersionUID = 1;
  private static final TreeNodeTag<Mark> TAG = new TreeNodeTag<>("libask");

  final Settings settings;

  Mark(Settings settings) {
    this.settings = settings;
  }

  /** Tags the node's function in place, so no other plan may share it yet. */
  Aggregate putOn(Aggregate node) {
    functionsOf(node).forEach(function -> function.setTagValue(TAG, this));
    return node.copy(node.groupingExpressions(), node.aggregateExpressions(), node.child(),
                     Option.apply(this));
  }

  /** Null if the node has none. */
  static Mark of(Aggregate node) {
    if (node.hint().isDefined() && node.hint().get() instanceof Mark mark) {
      return mark;
    }
    return functionsOf(node)
        .flatMap(function -> OptionConverters.toJava(function.getTagValue(TAG)).stream())
        .findAny()
        .orElse(null);
  }

  private static Stream<Expression> functionsOf(Aggregate node) {
    return Scala.listOf(node.expressions()).stream().flatMap(Mark::functionsIn);
  }

  private static Stream<Expression> functionsIn(Expression expression) {
    return expression instanceof AggregateExpression
        ? Stream.of(expression)
        : Scala.listOf(expression.children()).stream().flatMap(Mark::functionsIn);
  }

  /** Settings change no result, so they must not keep a plan from matching a cached one. */
  @Override
  public boolean equals(Object other) {
    return other instanceof Mark;
  }

  @Override
  public int hashCode() {
    return 0;
  }

  @Override
  public String toString() {
    return "libask";
  }
}
