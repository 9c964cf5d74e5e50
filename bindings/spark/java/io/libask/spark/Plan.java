package io.libask.spark;

import io.libask.Op;
import io.libask.TaskOptions;
import java.io.Serializable;

/**
 * What the executors know of a generation. Its id is also the RDD id of its sealed blocks. Its
 * operator is never a count, which the codecs turn into a sum.
 */
record Plan(int id, String name, String run, Op op, int maps, int partitions, Settings settings)
    implements Serializable {
  TaskOptions options() {
    return settings.options().name(name).run(run).op(op);
  }
}
