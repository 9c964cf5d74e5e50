package io.libask.spark;

/**
 * What executors ask the driver, and what it answers. Each travels as an array of strings that
 * begins with the name, since Spark's RPC threads cannot load this jar's classes.
 */
final class Protocol {
  static final String ENDPOINT = "libask";

  /** The generation's id, the party and its executor follow the name, and then these. */
  enum Question {
    OFFER,  // A receiver's partition, address and host. YES if the generation takes it.
    SEAL,   // Its partition, blocks, and the tuples sent and kept.
    CLAIM,  // A map partition and stage attempt. YES with the receivers, or WAIT if it is taken.
    FINISH, // That partition, the attempt, and whether it had nulls. WAIT while another pushes it.
    READ,   // A result partition. YES with whether there are nulls, and the figures of SEAL.
    RENEW,  // Nothing. YES while the party is needed.
    ABORT,  // The reason.
  }

  /** NO means that the work is not wanted, or must go through Spark's shuffle. */
  enum Answer { YES, WAIT, NO }

  private Protocol() {}

  static String[] message(Enum<?> name, Object... fields) {
    String[] message = new String[1 + fields.length];
    message[0] = name.name();
    for (int i = 0; i < fields.length; i++) {
      message[1 + i] = String.valueOf(fields[i]);
    }
    return message;
  }
}
