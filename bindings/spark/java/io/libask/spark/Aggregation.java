package io.libask.spark;

import io.libask.Op;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction;
import org.apache.spark.sql.catalyst.expressions.aggregate.Count;
import org.apache.spark.sql.catalyst.expressions.aggregate.Max;
import org.apache.spark.sql.catalyst.expressions.aggregate.Min;
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum;
import org.apache.spark.sql.catalyst.planning.PhysicalAggregation;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.CollectMetrics;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import scala.Option;
import scala.collection.immutable.Seq;

/**
 * One of Spark's Aggregate nodes, taken apart: whether libask can compute it, and the physical plan
 * that does. The results are expressions of the keys and of the functions' totals.
 */
record Aggregation(List<NamedExpression> keys, List<AggregateExpression> functions,
                   Seq<NamedExpression> results, LogicalPlan input) {
  static Aggregation of(Aggregate node) {
    var parts = PhysicalAggregation.unapply(node).get();
    List<AggregateExpression> functions = Scala.listOf(parts._2());
    // Where the optimizer has pruned the totals away, a count that nobody reads finds the keys.
    return new Aggregation(
        Scala.listOf(parts._1()),
        functions.isEmpty()
            ? List.of(
                  new Count(Scala.seqOf(List.of(Literal.TrueLiteral()))).toAggregateExpression())
            : functions,
        parts._3(), parts._4());
  }

  /** Why libask cannot compute it, or null. */
  String obstacle() {
    if (input.isStreaming()) {
      return "libask takes no stream";
    } else if (input.exists(node -> node instanceof CollectMetrics)) {
      return "its input is observed, and would be counted twice after a fallback";
    } else if (keys.isEmpty()) {
      return "the result has no key columns";
    } else if (op() == null) {
      return "libask takes one plain sum, count, min or max";
    }
    DataType valueType = arguments().get(0).dataType();
    if (op() != Op.COUNT && !ColumnKind.isInteger(valueType)) {
      return "libask takes integers, and the column is " + valueType.simpleString();
    }
    return keys.stream()
        .map(key -> key.toAttribute().dataType())
        .filter(type -> ColumnKind.of(type) == null)
        .map(type -> "libask takes no nested or collated keys, and one is " + type.simpleString())
        .findFirst()
        .orElse(null);
  }

  /** Null unless there is one function, and libask has it. */
  private Op op() {
    AggregateExpression call = functions.get(0);
    AggregateFunction function = call.aggregateFunction();
    if (functions.size() > 1 || call.isDistinct() || call.filter().isDefined()) {
      return null;
    } else if (function instanceof Sum sum) {
      return sum.prettyName().equals("sum") ? Op.SUM : null; // And not try_sum.
    } else if (function instanceof Count) {
      return Op.COUNT;
    }
    return function instanceof Min ? Op.MIN : function instanceof Max ? Op.MAX : null;
  }

  private List<Expression> arguments() {
    return Scala.listOf(functions.get(0).aggregateFunction().children());
  }

  /** A long. A count adds 1 for a row with no null among its arguments, and otherwise 0. */
  private NamedExpression value() {
    Expression value =
        op() == Op.COUNT
            ? arguments().stream().<Expression>map(IsNotNull::new).reduce(And::new).orElseThrow()
            : arguments().get(0);
    return new Alias(new Cast(value, DataTypes.LongType, Option.empty()), "value",
                     NamedExpression.newExprId(), Scala.seqOf(List.of()), Option.empty(),
                     Scala.seqOf(List.of()));
  }

  /** The keys, and then the total. */
  List<Attribute> columns() {
    return Stream
        .concat(keys.stream().map(NamedExpression::toAttribute),
                Stream.of(functions.get(0).resultAttribute()))
        .toList();
  }

  /** Only if there is no obstacle. `rows` is the plan of the input. */
  SparkPlan plan(SparkPlan rows, Settings settings) {
    Seq<NamedExpression> tuple =
        Scala.seqOf(Stream.concat(keys.stream(), Stream.of(value())).toList());
    return new ProjectExec(results, new AskAggregateExec(op(), Scala.seqOf(columns()),
                                                         new ProjectExec(tuple, rows), settings));
  }
}
