package io.libask.spark;

import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.Alias;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeReference;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.ExprId;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.If;
import org.apache.spark.sql.catalyst.expressions.KnownNotNull;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.expressions.Literal$;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.aggregate.AggregateExpression;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Metadata;
import scala.Option;

/** Makes Spark's expressions, whose default arguments Java cannot use. */
final class Expressions {
  private Expressions() {}

  static Attribute attribute(String name, DataType type, boolean isNullable) {
    return new AttributeReference(name, type, isNullable, Metadata.empty(),
                                  NamedExpression.newExprId(), Scala.nil());
  }

  static Alias alias(Expression value, String name) {
    return new Alias(value, name, NamedExpression.newExprId(), Scala.nil(), Option.empty(),
                     Scala.nil());
  }

  /** The value, as the same column of a schema as `like`. */
  static Alias alias(Expression value, NamedExpression like) {
    boolean isSurer = value.nullable() && !((Expression)like).nullable();
    return new Alias(isSurer ? new KnownNotNull(value) : value, like.name(), like.exprId(),
                     like.qualifier(), Option.apply(like.metadata()), Scala.nil());
  }

  static Expression literal(Object value) {
    return Literal$.MODULE$.apply(value);
  }

  static Expression nullOf(DataType type) {
    return new Literal(null, type);
  }

  static Expression cast(Expression value, DataType type) {
    return value.dataType().equals(type)
        ? value
        : new Cast(value, type, Option.apply(SQLConf.get().sessionLocalTimeZone()));
  }

  /** A method of {@link Totals}, which is not called with a null. */
  static Expression total(String method, DataType type, Expression... arguments) {
    return Layer.invoke(Totals.class, type, method, Scala.seqOf(List.of(arguments)));
  }

  /** One of the call's arguments: null, and not computed, in the rows that its FILTER drops. */
  static Expression filtered(AggregateExpression call, Expression argument) {
    return call.filter().isEmpty()
        ? argument
        : new If(call.filter().get(), argument, nullOf(argument.dataType()));
  }

  static Expression replace(Expression within, Map<ExprId, Expression> attributes) {
    return within instanceof Attribute attribute
        ? attributes.getOrDefault(attribute.exprId(), within)
        : within.mapChildren(child -> replace(child, attributes));
  }

  /** Where an equal one is in the list, to which it is added if there is none. */
  static int place(List<Expression> list, Expression expression) {
    for (int i = 0; i < list.size(); i++) {
      if (list.get(i).semanticEquals(expression)) {
        return i;
      }
    }
    list.add(expression);
    return list.size() - 1;
  }
}
