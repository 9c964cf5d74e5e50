package io.libask;

/** An error of libask's. Its message names the cause. */
public final class AskException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** As in ask.h, from ASK_ERROR_USAGE on. */
  public enum Status {
    USAGE,
    MEMORY,
    SYSTEM,
    BACKEND,
    REFUSED,
    TIMEOUT,
    PEER,
    SWITCH,
    OVERFLOW,
    CORRUPT,
    CANCELLED;

    static Status of(int code) {
      return values()[-2 - code];
    }
  }

  private final Status status;

  public AskException(Status status, String message) {
    super(message);
    this.status = status;
  }

  public Status status() {
    return status;
  }
}
