import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;

final class Patience {
  private static final Duration LIMIT = Duration.ofSeconds(60);

  private Patience() {}

  static void untilEmpty(String what, Callable<List<?>> contents) {
    Object[] last = {null};
    try {
      until(what + " is gone", () -> {
        List<?> now = contents.call();
        last[0] = now;
        return now.isEmpty();
      });
    } catch (AssertionError error) {
      throw new AssertionError(what + " remains: " + last[0]);
    }
  }

  static void until(String what, Callable<Boolean> holds) {
    long start = System.nanoTime();
    try {
      while (!holds.call()) {
        if (System.nanoTime() - start > LIMIT.toNanos()) {
          throw new AssertionError("waited in vain until " + what);
        }
        Thread.sleep(20);
      }
    } catch (Exception error) {
      throw new IllegalStateException("while waiting until " + what, error);
    }
  }
}
