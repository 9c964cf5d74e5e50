package io.libask;

/** A task's counters, which ask_stats in ask.h describes. */
public final class Stats {
  /** In the order of ask_miss_cause. */
  public enum MissCause { NONE, NO_LEASE, NO_CHANNEL, TOO_LARGE, NEW_KEYS, FEW_CELLS }

  public final String backend;
  public final long tuplesIn, tuplesSent, tuplesBypassed, tuplesForwarded, cellsDrained;
  public final long keys, memory, resends, bytesSent;
  public final long switchLosses, tuplesReplayed, reconnections;
  public final double kept;
  public final MissCause missCause;

  Stats(String backend, long[] counters) {
    this.backend = backend;
    tuplesIn = counters[0];
    tuplesSent = counters[1];
    tuplesBypassed = counters[2];
    tuplesForwarded = counters[3];
    cellsDrained = counters[4];
    keys = counters[5];
    memory = counters[6];
    resends = counters[7];
    bytesSent = counters[8];
    kept = Double.longBitsToDouble(counters[9]);
    missCause = MissCause.values()[(int)counters[10]];
    switchLosses = counters[11];
    tuplesReplayed = counters[12];
    reconnections = counters[13];
  }
}
