package io.libask.spark;

import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.EqualTo;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction;
import org.apache.spark.sql.catalyst.expressions.aggregate.Average;
import org.apache.spark.sql.catalyst.expressions.aggregate.Count;
import org.apache.spark.sql.catalyst.expressions.aggregate.First;
import org.apache.spark.sql.catalyst.expressions.aggregate.Max;
import org.apache.spark.sql.catalyst.expressions.aggregate.Min;
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum;
import org.apache.spark.sql.catalyst.planning.PhysicalAggregation;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.CollectMetrics;
import org.apache.spark.sql.catalyst.plans.logical.Expand;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.NumericType;

/**
 * One of Spark's Aggregate nodes, taken apart. The results are expressions of the keys and of the
 * calls' totals.
 */
record Aggregation(List<NamedExpression> keys, List<AggregateExpression> calls,
                   List<NamedExpression> results, LogicalPlan input) {
  static Aggregation of(Aggregate node) {
    var parts = PhysicalAggregation.unapply(node).get();
    return new Aggregation(
        Scala.listOf(parts._1()),
        Scala.listOf(parts._2()).stream().map(call -> simplify(call, parts._4())).toList(),
        Scala.listOf(parts._3()), parts._4());
  }

  /**
   * Spark rewrites several DISTINCTs to two aggregations over an Expand. The outer one takes each
   * plain total as the first of the rows in group 0. There is only one, so a maximum does as well.
   */
  private static AggregateExpression simplify(AggregateExpression call, LogicalPlan input) {
    if (call.aggregateFunction() instanceof First first && first.ignoreNulls() &&
        call.filter().isDefined() && call.filter().get() instanceof EqualTo test &&
        test.left() instanceof Attribute group && group.name().equals("gid") &&
        input instanceof Aggregate inner && inner.child() instanceof Expand expand &&
        expand.producedAttributes().contains(group)) {
      return new AggregateExpression(new Max(first.child()), call.mode(), false, call.filter(),
                                     call.resultId());
    }
    return call;
  }

  static List<Expression> argumentsOf(AggregateExpression call) {
    return Scala.listOf(call.aggregateFunction().children());
  }

  boolean hasDistinct() {
    return calls.stream().anyMatch(AggregateExpression::isDistinct);
  }

  /** Why libask cannot compute it, or null. */
  String obstacle() {
    if (input.isStreaming()) {
      return "libask takes no stream";
    } else if (input.exists(node -> node instanceof CollectMetrics)) {
      return "its input is observed, and would be counted twice if it had to be read again";
    } else if (keys.isEmpty() && !hasDistinct()) {
      return "the result has no key columns";
    }
    Stream<String> ofKeys =
        Stream
            .concat(keys.stream().map(key -> (Expression)key),
                    calls.stream()
                        .filter(AggregateExpression::isDistinct)
                        .flatMap(call -> argumentsOf(call).stream()))
            .map(Expression::dataType)
            .filter(type -> Translation.kindOf(type) == null)
            .map(type
                 -> "libask takes no nested or collated keys, and one is " + type.simpleString());
    return Stream.concat(ofKeys, calls.stream().map(call -> obstacleOf(call.aggregateFunction())))
        .filter(Objects::nonNull)
        .findFirst()
        .orElseGet(()
                       -> isTooWide()
                              ? "libask takes at most " + Query.MOST + " keys and totals each"
                              : null);
  }

  /** The mean of decimals is made of two totals. */
  private boolean isTooWide() {
    long means = calls.stream()
                     .filter(call
                             -> call.aggregateFunction() instanceof Average &&
                                    call.dataType() instanceof DecimalType)
                     .count();
    return keys.size() > Query.MOST || calls.size() + means > Query.MOST;
  }

  private static String obstacleOf(AggregateFunction function) {
    boolean adds = function instanceof Sum || function instanceof Average;
    if (function instanceof Count) {
      return null;
    } else if (!adds && !(function instanceof Min) && !(function instanceof Max)) {
      return "libask has no " + function.prettyName();
    }
    DataType type = function.children().head().dataType();
    return (adds ? type instanceof NumericType : Translation.kindOf(type) != null)
        ? null
        : "libask has no " + function.prettyName() + " of " + type.simpleString();
  }
}
