package io.libask.spark;

import java.io.Serializable;
import java.util.EnumMap;
import java.util.List;
import java.util.function.Function;
import org.apache.spark.util.AccumulatorV2;

/** What Spark shows of an operation, in its SQL tab or with each stage, and tells its listeners. */
enum Metric {
  /** The rows that map tasks gave to libask. */
  PUSHED("libask: tuples pushed"),
  /** What the combiners left of those. This and the next three count again with each action. */
  SENT("libask: tuples sent"),
  KEPT("libask: tuples kept by the switch"),
  BYTES("libask: bytes sent"),
  MEMORY("libask: peak memory"),
  FALLEN_BACK("libask: partitions from Spark's shuffle"),
  OUTPUT("number of output rows");

  /**
   * Agents are no tasks, so the driver adds these up, and the first partition's task tells them.
   */
  static final List<Metric> OF_AGENTS = List.of(SENT, KEPT, BYTES, MEMORY);

  final String title;

  Metric(String title) {
    this.title = title;
  }

  /** An accumulator for each. */
  record Meters(EnumMap<Metric, AccumulatorV2<? super Long, ?>> all) implements Serializable {
    static Meters of(Function<Metric, AccumulatorV2<? super Long, ?>> accumulatorFor) {
      Meters meters = new Meters(new EnumMap<>(Metric.class));
      for (Metric metric : values()) {
        meters.all.put(metric, accumulatorFor.apply(metric));
      }
      return meters;
    }

    void add(Metric metric, long count) {
      all.get(metric).add(count);
    }
  }
}
