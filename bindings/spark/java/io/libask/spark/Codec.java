package io.libask.spark;

import java.io.Serializable;

/** Between records and tuples. Two keys have the same bytes exactly if they are the same key. */
interface Codec<I, O> extends SealedBlocks.Decoder<O>, Serializable {
  /** Writes the key and the value. Returns false if the value is SQL's null. */
  boolean encode(I record, Tuples out);

  /** The key, for an error. */
  String show(byte[] key);
}
