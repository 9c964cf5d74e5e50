package io.libask.spark;

import io.libask.TaskOptions;
import java.io.Serializable;

/** What the executors know of an operation. */
record Plan(int id, String name, String run, Query query, int maps, int partitions,
            Settings settings) implements Serializable {
  TaskOptions options(int generation) {
    return query.describeTo(settings.options().name(name).run(run + "." + generation));
  }
}
