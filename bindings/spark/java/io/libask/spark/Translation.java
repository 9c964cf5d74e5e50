package io.libask.spark;

import static io.libask.spark.Expressions.alias;
import static io.libask.spark.Expressions.attribute;
import static io.libask.spark.Expressions.cast;
import static io.libask.spark.Expressions.filtered;
import static io.libask.spark.Expressions.literal;
import static io.libask.spark.Expressions.nullOf;
import static io.libask.spark.Expressions.total;
import static org.apache.spark.sql.types.DataTypes.BooleanType;
import static org.apache.spark.sql.types.DataTypes.DoubleType;
import static org.apache.spark.sql.types.DataTypes.LongType;
import static org.apache.spark.sql.types.DataTypes.StringType;

import io.libask.spark.Query.Function;
import io.libask.spark.Query.Kind;
import io.libask.spark.Query.Term;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.sql.catalyst.expressions.Add;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.And;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.Coalesce;
import org.apache.spark.sql.catalyst.expressions.ConcatWs;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.IsNotNull;
import org.apache.spark.sql.catalyst.expressions.IsNull;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.Average;
import org.apache.spark.sql.catalyst.expressions.aggregate.Count;
import org.apache.spark.sql.catalyst.expressions.aggregate.DeclarativeAggregate;
import org.apache.spark.sql.catalyst.expressions.aggregate.Min;
import org.apache.spark.sql.catalyst.expressions.aggregate.Sum;
import org.apache.spark.sql.catalyst.expressions.codegen.CodeGenerator;
import org.apache.spark.sql.execution.ProjectExec;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.AtomicType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;

/** From an {@link Aggregation} with no obstacle and no DISTINCT to a {@link Query}, and back. */
final class Translation {
  private final Aggregation aggregation;
  private final boolean isExplicit;
  private final List<Expression> keys = new ArrayList<>(), values = new ArrayList<>();
  private final List<Term> terms = new ArrayList<>();
  /** For each key and then each term: one, or the halves of a wide integer. */
  private final List<List<Attribute>> fields = new ArrayList<>();
  /** For the keys and the calls, as the aggregation's results name them. */
  private final Map<ExprId, Expression> outcomes = new HashMap<>();

  Translation(Aggregation aggregation, boolean isExplicit) {
    this.aggregation = aggregation;
    this.isExplicit = isExplicit;
    for (NamedExpression key : aggregation.keys()) {
      Attribute named = key.toAttribute();
      keys.add((Expression)key);
      outcomes.put(named.exprId(), restore(addFields(named.name(), kindOf(named.dataType()),
                                                     named.dataType(), named.nullable()),
                                           named.dataType()));
    }
    for (AggregateExpression call : aggregation.calls()) {
      outcomes.put(call.resultId(), translate(call));
    }
    if (terms.isEmpty()) {
      totalOf(Function.COUNT, null); // Nobody reads it, but it finds the keys.
    }
  }

  /** Null for a type that libask does not take. */
  static Kind kindOf(DataType type) {
    if (type instanceof DecimalType decimal) {
      return decimal.precision() > Decimal.MAX_LONG_DIGITS() ? Kind.WIDE : Kind.LONG;
    } else if (StringType.equals(type) || DataTypes.BinaryType.equals(type)) {
      return Kind.BYTES;
    }
    String java = type instanceof AtomicType ? CodeGenerator.javaType(type) : "";
    return java.matches("boolean|byte|short|int|long") ? Kind.LONG
    : java.matches("float|double")                     ? Kind.DOUBLE
                                                       : null;
  }

  /** A row's slot has 8 bytes, and Spark reads any narrower integer from the low ones. */
  private List<Attribute> addFields(String name, Kind kind, DataType type, boolean isNullable) {
    List<Attribute> added =
        kind == Kind.WIDE
            ? List.of(attribute(name + "_low", LongType, isNullable),
                      attribute(name + "_high", LongType, isNullable))
            : List.of(attribute(name, kind == Kind.DOUBLE ? DoubleType : type, isNullable));
    fields.add(added);
    return added;
  }

  /** A decimal that does not fit its type is null. */
  private static Expression restore(List<Attribute> from, DataType type) {
    return from.size() > 1 && type instanceof DecimalType decimal
        ? total("decimal", type, from.get(0), from.get(1), literal(decimal.precision()),
                literal(decimal.scale()))
        : cast(from.get(0), type);
  }

  /** With no value, it counts rows. */
  private List<Attribute> totalOf(Function function, Expression value) {
    Term term = value == null ? Term.ROWS
                              : new Term(function, keys.size() + Expressions.place(values, value));
    if (!terms.contains(term)) {
      terms.add(term);
      boolean counts = function == Function.COUNT;
      addFields(function.toString(), query().kindOf(term), counts ? LongType : value.dataType(),
                !counts);
    }
    return fields.get(keys.size() + terms.indexOf(term));
  }

  private Expression translate(AggregateExpression call) {
    DeclarativeAggregate function = (DeclarativeAggregate)call.aggregateFunction();
    if (function instanceof Count) {
      return count(call);
    }
    Expression value = filtered(call, function.children().head());
    boolean averages = function instanceof Average;
    if (!averages && !(function instanceof Sum)) {
      return restore(totalOf(function instanceof Min ? Function.MIN : Function.MAX, value),
                     value.dataType());
    } else if (value.dataType() instanceof DecimalType) {
      return ofDecimals(function, value);
    } else if (averages || kindOf(value.dataType()) == Kind.DOUBLE) {
      return totalOf(averages ? Function.MEAN : Function.SUM, value).get(0);
    }
    return narrow((Sum)function, totalOf(Function.SUM, value));
  }

  /** Fills the function's buffer, so that its own last step gives the scale and the errors. */
  private Expression ofDecimals(DeclarativeAggregate function, Expression value) {
    List<Attribute> sum = totalOf(Function.SUM, value);
    var buffer = Scala.listOf(function.aggBufferAttributes());
    DecimalType type = (DecimalType)buffer.get(0).dataType();
    Expression isEmpty = new IsNull(sum.get(0));
    Expression result = Expressions.replace(
        function.evaluateExpression(),
        Map.of(buffer.get(0).exprId(), restore(sum, type), buffer.get(1).exprId(),
               function instanceof Average ? countOf(value) : Literal.FalseLiteral()));
    return new If(isEmpty, nullOf(function.dataType()), result);
  }

  private Expression countOf(Expression value) {
    return totalOf(Function.COUNT, value.nullable() ? value : null).get(0);
  }

  private Expression count(AggregateExpression call) {
    List<Expression> arguments = Aggregation.argumentsOf(call);
    Expression first = arguments.isEmpty() ? Literal.FalseLiteral() : arguments.get(0);
    Kind kind = kindOf(first.dataType());
    if (arguments.size() == 1 && (kind == Kind.LONG || kind == Kind.DOUBLE)) {
      return countOf(filtered(call, first));
    }
    // Only whether they are null matters, so they need no column of their own type.
    Expression arePresent = arguments.stream()
                                .filter(Expression::nullable)
                                .<Expression>map(IsNotNull::new)
                                .reduce(And::new)
                                .orElse(arguments.isEmpty() ? first : null);
    Expression mark = Literal.TrueLiteral();
    return countOf(
        filtered(call, arePresent == null ? mark : new If(arePresent, mark, nullOf(BooleanType))));
  }

  /**
   * From the exact sum of integers to a long, in the mode that the function was analyzed in.
   */
  private Expression narrow(Sum function, List<Attribute> sum) {
    Attribute low = sum.get(0), high = sum.get(1);
    Expression otherwise;
    if (function.prettyName().equals("try_sum")) {
      otherwise = nullOf(LongType);
    } else if (isExplicit) {
      otherwise = total("overflowOf", LongType, keyText(), low, high);
    } else if (function.mergeExpressions().head().exists(
                   step -> step instanceof Add add && add.failOnError())) {
      otherwise = total("overflow", LongType, low);
    } else {
      return low;
    }
    return new If(total("fitsLong", BooleanType, low, high), low, otherwise);
  }

  private Expression keyText() {
    Stream<Expression> texts = aggregation.keys().stream().map(
        key
        -> new Coalesce(
            Scala.seqOf(List.of(cast(outcomes.get(key.exprId()), StringType), literal("null")))));
    return new ConcatWs(Scala.seqOf(Stream.concat(Stream.of(literal(", ")), texts).toList()));
  }

  private Query query() {
    return new Query(Stream.concat(keys.stream(), values.stream())
                         .map(column -> kindOf(column.dataType()))
                         .toList(),
                     keys.size(), List.copyOf(terms));
  }

  /** `rows` is the plan of the input. */
  SparkPlan plan(SparkPlan rows, Settings settings) {
    List<NamedExpression> columns =
        Stream.concat(keys.stream(), values.stream())
            .map(column -> column instanceof NamedExpression named ? named : alias(column, "value"))
            .toList();
    SparkPlan totals = new AskAggregateExec(
        query(), Scala.seqOf(fields.stream().flatMap(List::stream).toList()),
        new AskColumnsExec(new ProjectExec(Scala.seqOf(columns), rows)), settings,
        "keys=" + aggregation.keys() + ", functions=" + aggregation.calls());
    List<NamedExpression> results = new ArrayList<>();
    for (NamedExpression result : aggregation.results()) {
      Expression value = result instanceof Alias named ? named.child() : (Expression)result;
      results.add(alias(Expressions.replace(value, outcomes), result));
    }
    return new ProjectExec(Scala.seqOf(results), totals);
  }
}
