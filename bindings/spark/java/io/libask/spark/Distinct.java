package io.libask.spark;

import static io.libask.spark.Expressions.alias;
import static io.libask.spark.Expressions.attribute;
import static io.libask.spark.Expressions.literal;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Coalesce;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateFunction;
import org.apache.spark.sql.catalyst.expressions.aggregate.Count;
import org.apache.spark.sql.catalyst.expressions.aggregate.Max;
import org.apache.spark.sql.catalyst.plans.logical.Expand;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;

/**
 * Makes two plain aggregations of one with DISTINCT. The inner one groups by the distinct arguments
 * too, which Spark's optimizer has left the same for all calls.
 *
 * <p>If there are plain calls as well, each row comes a second time for them, with nulls for the
 * distinct arguments. So their totals are whole in one inner group, and no sum is rounded twice.
 */
final class Distinct {
  private final List<Expression> distinct = new ArrayList<>(), plain = new ArrayList<>();
  private final List<Attribute> distinctColumns = new ArrayList<>(), plainColumns =
                                                                         new ArrayList<>();

  private Distinct() {}

  static LogicalPlan rewrite(Aggregation aggregation) {
    return new Distinct().of(aggregation);
  }

  private LogicalPlan of(Aggregation aggregation) {
    List<Alias> totals = new ArrayList<>();
    Map<ExprId, Expression> outcomes = new HashMap<>();
    for (AggregateExpression call : aggregation.calls()) {
      Expression outcome = overColumns(call);
      if (!call.isDistinct()) {
        totals.add(alias(outcome, call.aggregateFunction().prettyName()));
        outcome = new Max(totals.get(totals.size() - 1).toAttribute()).toAggregateExpression();
      }
      outcomes.put(call.resultId(), call.aggregateFunction() instanceof Count && !call.isDistinct()
                                        ? new Coalesce(Scala.seqOf(List.of(outcome, literal(0L))))
                                        : outcome);
    }
    List<Attribute> keys = aggregation.keys().stream().map(NamedExpression::toAttribute).toList();
    List<Expression> keyValues =
        aggregation.keys()
            .stream()
            .map(key -> key instanceof Alias named ? named.child() : (Expression)key)
            .toList();
    var first = Scala.<Expression>seqOf(join(keyValues, distinct, nulls(plain)));
    var second = Scala.<Expression>seqOf(join(keyValues, nulls(distinct), plain));
    LogicalPlan rows =
        new Expand(Scala.seqOf(totals.isEmpty() ? List.of(first) : List.of(first, second)),
                   Scala.seqOf(join(keys, distinctColumns, plainColumns)), aggregation.input());
    LogicalPlan inner = Layer.aggregate(join(keys, distinctColumns, List.of()),
                                        join(keys, distinctColumns, totals), rows);
    return Layer.aggregate(
        keys,
        aggregation.results()
            .stream()
            .map(result -> (NamedExpression)Expressions.replace((Expression)result, outcomes))
            .toList(),
        inner);
  }

  /** The call with no DISTINCT or FILTER, and with a column for each argument. */
  private Expression overColumns(AggregateExpression call) {
    List<Attribute> columns = call.isDistinct() ? distinctColumns : plainColumns;
    Expression function = call.aggregateFunction().mapChildren(argument -> {
      int place = Expressions.place(call.isDistinct() ? distinct : plain,
                                    Expressions.filtered(call, argument));
      if (place == columns.size()) {
        columns.add(attribute(call.isDistinct() ? "distinct" : "value", argument.dataType(), true));
      }
      return columns.get(place);
    });
    return ((AggregateFunction)function).toAggregateExpression();
  }

  private static List<Expression> nulls(List<Expression> like) {
    return like.stream().map(each -> Expressions.nullOf(each.dataType())).toList();
  }

  private static <T> List<T> join(List<? extends T> first, List<? extends T> second,
                                  List<? extends T> third) {
    return Stream.of(first, second, third).<T>flatMap(List::stream).toList();
  }
}
