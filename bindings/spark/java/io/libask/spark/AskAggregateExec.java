package io.libask.spark;

import io.libask.Op;
import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.UnsafeProjection;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.execution.UnaryExecNode;
import org.apache.spark.sql.types.DataType;
import scala.collection.immutable.IndexedSeq;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Stands for Spark's partial aggregate, exchange and final aggregate. Its child gives the keys and
 * then a long, and it gives the keys and then their total.
 *
 * <p>Spark copies, prints and compares a node as a case class, by its product's elements. It is
 * public only because Spark calls its constructor.
 */
public final class AskAggregateExec extends SparkPlan implements UnaryExecNode {
  private static final long serialVersionUID = 1;

  private final Op op;
  private final Seq<Attribute> output;
  private final SparkPlan child;
  private final Settings settings;

  public AskAggregateExec(Op op, Seq<Attribute> output, SparkPlan child, Settings settings) {
    this.op = op;
    this.output = output;
    this.child = child;
    this.settings = settings;
  }

  @Override
  public RDD<InternalRow> doExecute() {
    RowCodec codec = RowCodec.of(Scala.listOf(output));
    DataType[] types = codec.types();
    return TotalsRdd.of(child.execute(), codec, Scala.tagOf(InternalRow.class), op, 0, settings)
        .toJavaRDD()
        .mapPartitions(rows -> {
          UnsafeProjection toUnsafe = UnsafeProjection.create(types);
          return CollectionConverters.asJava(
              CollectionConverters.asScala(rows).<InternalRow>map(toUnsafe::apply));
        })
        .rdd();
  }

  @Override
  public Seq<Attribute> output() {
    return output;
  }

  @Override
  public AttributeSet producedAttributes() {
    return outputSet();
  }

  @Override
  public SparkPlan child() {
    return child;
  }

  @Override
  public Seq<SparkPlan> children() {
    return Scala.seqOf(List.of(child));
  }

  @Override
  public SparkPlan withNewChildInternal(SparkPlan newChild) {
    return new AskAggregateExec(op, output, newChild, settings);
  }

  @Override
  public SparkPlan withNewChildrenInternal(IndexedSeq<SparkPlan> newChildren) {
    return withNewChildInternal(newChildren.head());
  }

  private List<Object> elements() {
    return List.of(op, output, child);
  }

  /** The settings hold a key, and change no result, so they are neither printed nor compared. */
  @Override
  public Seq<Object> otherCopyArgs() {
    return Scala.seqOf(List.of(settings));
  }

  @Override
  public int productArity() {
    return elements().size();
  }

  @Override
  public Object productElement(int index) {
    return elements().get(index);
  }

  @Override
  public boolean canEqual(Object other) {
    return other instanceof AskAggregateExec;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof AskAggregateExec node && elements().equals(node.elements());
  }

  @Override
  public int hashCode() {
    return elements().hashCode();
  }
}
