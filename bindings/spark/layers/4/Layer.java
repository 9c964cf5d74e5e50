package io.libask.spark;

import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.catalyst.expressions.NamedExpression;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.catalyst.expressions.objects.StaticInvoke;
import org.apache.spark.sql.catalyst.plans.logical.Aggregate;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.execution.CodegenSupport;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.DataType;
import scala.Option;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;

/** Those of Spark's private interfaces that differ between its versions, for Spark 4. */
final class Layer {
  private Layer() {}

  abstract static class Node extends SparkPlan {
    private static final long serialVersionUID = 1;

    abstract SparkPlan withChild(SparkPlan newChild);

    @Override
    public SparkPlan withNewChildrenInternal(IndexedSeq<SparkPlan> children) {
      return withChild(children.head());
    }
  }

  interface Generating extends CodegenSupport {
    String consume(List<ExprCode> values);

    @Override
    default String doConsume(CodegenContext context, Seq<ExprCode> values, ExprCode row) {
      return consume(Scala.listOf(values));
    }
  }

  static boolean isRemote(SparkSession session) {
    return !(session instanceof org.apache.spark.sql.classic.SparkSession);
  }

  static Dataset<Row> frameOf(SparkSession session, LogicalPlan plan) {
    return org.apache.spark.sql.classic.Dataset.ofRows(
        (org.apache.spark.sql.classic.SparkSession)session, plan);
  }

  static Expression invoke(Class<?> owner, DataType type, String method,
                           Seq<Expression> arguments) {
    return new StaticInvoke(owner, type, method, arguments, Scala.nil(), true, true, true,
                            Option.empty());
  }

  static Aggregate aggregate(List<? extends Expression> keys,
                             List<? extends NamedExpression> results, LogicalPlan input) {
    return new Aggregate(Scala.seqOf(keys), Scala.seqOf(results), input, Option.empty());
  }
}
