package io.libask.spark;

import java.util.List;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.Attribute;
import org.apache.spark.sql.catalyst.expressions.AttributeSet;
import org.apache.spark.sql.catalyst.expressions.codegen.CodegenContext;
import org.apache.spark.sql.catalyst.expressions.codegen.ExprCode;
import org.apache.spark.sql.catalyst.plans.physical.Partitioning;
import org.apache.spark.sql.execution.CodegenSupport;
import org.apache.spark.sql.execution.SparkPlan;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Puts its child's rows into the map task's {@link Columns}, and yields none. It joins the code
 * that Spark generates for the child, so a value goes there straight from the scan.
 */
public final class AskColumnsExec extends AskNode implements Layer.Generating {
  private static final long serialVersionUID = 1;

  private transient CodegenSupport parent;
  private transient String columns; // The variable's name.

  public AskColumnsExec(SparkPlan child) {
    super(child);
  }

  private List<DataType> types() {
    return Scala.listOf(child.output()).stream().map(Attribute::dataType).toList();
  }

  @Override
  public String doProduce(CodegenContext context) {
    String type = Columns.class.getName();
    columns = context.addMutableState(type, "askColumns", name -> "", true, true);
    return columns + " = " + type + ".current();\n" +
        ((CodegenSupport)child).produce(context, this);
  }

  @Override
  public String consume(List<ExprCode> values) {
    StringBuilder code = new StringBuilder();
    List<DataType> types = types();
    for (int i = 0; i < values.size(); i++) {
      Object value = values.get(i).value();
      String put = types.get(i) instanceof DecimalType decimal
                       ? "putDecimal(" + i + ", " + value + ", " + decimal.scale() + ")"
                       : "put(" + i + ", " + value + ")";
      code.append("if (" + values.get(i).isNull() + ") { " + columns + ".putNull(" + i +
                  "); } else { " + columns + "." + put + "; }\n");
    }
    return code + columns + ".endRow();";
  }

  /** For where Spark generates no code. */
  @Override
  public RDD<InternalRow> doExecute() {
    List<DataType> types = types();
    return child.execute()
        .toJavaRDD()
        .filter(row -> {
          Columns out = Columns.current();
          for (int i = 0; i < types.size(); i++) {
            put(out, i, row.isNullAt(i) ? null : row.get(i, types.get(i)), types.get(i));
          }
          out.endRow();
          return false;
        })
        .rdd();
  }

  private static void put(Columns out, int column, Object value, DataType type) {
    if (value == null) {
      out.putNull(column);
    } else if (value instanceof Decimal decimal) {
      out.putDecimal(column, decimal, ((DecimalType)type).scale());
    } else if (value instanceof UTF8String text) {
      out.put(column, text);
    } else if (value instanceof byte[] bytes) {
      out.put(column, bytes);
    } else if (value instanceof Boolean flag) {
      out.put(column, flag);
    } else if (value instanceof Double || value instanceof Float) {
      out.put(column, ((Number)value).doubleValue());
    } else {
      out.put(column, ((Number)value).longValue());
    }
  }

  @Override
  public scala.collection.immutable.List<RDD<InternalRow>> inputRDDs() {
    return ((CodegenSupport)child).inputRDDs().toList();
  }

  @Override
  public Partitioning outputPartitioning() {
    return child.outputPartitioning();
  }

  @Override
  public AttributeSet usedInputs() {
    return child.outputSet();
  }

  @Override
  public boolean needStopCheck() {
    return false;
  }

  @Override
  public boolean needCopyResult() {
    return false;
  }

  @Override
  public CodegenSupport parent() {
    return parent;
  }

  @Override
  public void parent_$eq(CodegenSupport newParent) {
    parent = newParent;
  }

  @Override
  public scala.collection.immutable.List<Attribute> output() {
    return Scala.nil();
  }

  @Override
  SparkPlan withChild(SparkPlan newChild) {
    return new AskColumnsExec(newChild);
  }

  @Override
  List<Object> elements() {
    return List.of(child);
  }
}
