package io.libask.spark;

import java.util.Arrays;

/**
 * What executors ask the driver, and what it answers. Each travels as an array of strings that
 * begins with the name, since Spark's RPC threads cannot load this jar's classes.
 */
final class Protocol {
  static final String ENDPOINT = "libask";
  static final int NO_GENERATION = -1;

  /** The operation, the generation and the executor follow the name, and then what is said here. */
  enum Question {
    /**
     * A map task's partition, attempt and stage, and whether it has spooled. YES comes with the
     * generation, and whether the task is the one to push. NO sends it to the shuffle.
     */
    CLAIM,
    /**
       The partition and the attempt. WAIT means that another attempt is still pushing it. YES says
       whether it was the last.
     */
    FINISH,
    /** From the last map task. YES comes once the totals are stored. */
    SEALED,
    /** The partition of a map task that gives up, and has pushed nothing. */
    RELEASE,
    /** From an agent. YES comes with the number of receivers, and the index of its own or -1. */
    ROLE,
    /** Its receiver's address, and its block manager's host and port. YES has all addresses. */
    OFFER,
    /** From an agent. YES comes with the number of senders, once all map tasks have pushed. */
    END,
    /** An agent's figures, and its number of blocks for each partition. */
    DONE,
    /** From an agent. The answer is WAIT for as long as it is needed. */
    WATCH,
    /**
     * A partition of the result. YES comes with the generation, the figures and the executors that
     * have its blocks. NO sends the task to the shuffle.
     */
    READ,
    /** The sequel, and the reason. */
    ABORT
  }

  /** Unless a question says otherwise, NO means that its generation is over. */
  enum Answer {
    YES,
    NO,
    /** The driver holds it back for a while, in case a better one comes. */
    WAIT,
    /** Spark is running the map stage again, or must. */
    STALE,
    /** The map task is to make a {@link Spool}, and then ask again. */
    SPOOL
  }

  /** What follows an abort. */
  enum Sequel {
    /** A new generation, as often as it comes to that. */
    RESTART,
    /** A new generation, unless there have been too many. */
    RETRY,
    /** The same, and map tasks spool from now on. */
    SPOOL,
    /** Spark's shuffle. */
    FALL_BACK,
    /** Spark's shuffle, and for a while plain Spark for later queries. */
    STAND_ASIDE;

    boolean isForGood() {
      return this == FALL_BACK || this == STAND_ASIDE;
    }
  }

  record Message(String[] words) {
    static Message of(Enum<?> name, Object... fields) {
      return new Message(new String[] {name.name()}).with(fields);
    }

    Message with(Object... fields) {
      String[] all = Arrays.copyOf(words, words.length + fields.length);
      for (int i = 0; i < fields.length; i++) {
        all[words.length + i] = String.valueOf(fields[i]);
      }
      return new Message(all);
    }

    boolean is(Enum<?> name) {
      return words[0].equals(name.name());
    }

    Fields fields() {
      return new Fields(words);
    }
  }

  /** Reads a message's fields in turn. */
  static final class Fields {
    private final String[] words;
    private int next = 1;

    private Fields(String[] words) {
      this.words = words;
    }

    boolean hasMore() {
      return next < words.length;
    }

    String text() {
      return words[next++];
    }

    int integer() {
      return Integer.parseInt(text());
    }

    long number() {
      return Long.parseLong(text());
    }
  }

  private Protocol() {}
}
