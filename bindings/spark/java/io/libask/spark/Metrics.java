package io.libask.spark;

import java.io.Serializable;
import org.apache.spark.SparkContext;
import org.apache.spark.util.LongAccumulator;

/** Named accumulators, which Spark shows with each stage and hands to its listeners. */
record Metrics(LongAccumulator pushed, LongAccumulator sent, LongAccumulator kept,
               LongAccumulator fallenBack) implements Serializable {
  static Metrics of(SparkContext spark) {
    return new Metrics(spark.longAccumulator("libask: tuples pushed"),
                       spark.longAccumulator("libask: tuples sent"),
                       spark.longAccumulator("libask: tuples kept by the switch"),
                       spark.longAccumulator("libask: partitions from Spark's shuffle"));
  }
}
