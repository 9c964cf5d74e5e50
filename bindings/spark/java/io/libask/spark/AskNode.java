package io.libask.spark;

import java.util.List;
import org.apache.spark.sql.execution.SparkPlan;

/**
 * A node of a physical plan, with one child. Spark copies, prints and compares a node as a case
 * class, by its product's elements, which are the first arguments of its public constructor.
 */
abstract class AskNode extends Layer.Node {
  private static final long serialVersionUID = 1;

  final SparkPlan child;

  AskNode(SparkPlan child) {
    this.child = child;
  }

  abstract List<Object> elements();

  @Override
  public scala.collection.immutable.List<SparkPlan> children() {
    return Scala.seqOf(List.of(child));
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
    return getClass().isInstance(other);
  }

  @Override
  public boolean equals(Object other) {
    return canEqual(other) && elements().equals(((AskNode)other).elements());
  }

  @Override
  public int hashCode() {
    return elements().hashCode();
  }
}
