package io.libask.spark;

import java.util.stream.IntStream;
import org.apache.spark.Partition;

/** A partition that is no more than its number. */
record Slot(int index) implements Partition {
  static Partition[] upTo(int count) {
    return IntStream.range(0, count).mapToObj(Slot::new).toArray(Partition[] ::new);
  }
}
