import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import io.libask.AskException;
import io.libask.AskException.Status;
import io.libask.Batch;
import io.libask.Op;
import io.libask.Rows;
import io.libask.Task;
import io.libask.TaskOptions;
import java.io.File;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.function.BinaryOperator;
import java.util.stream.LongStream;
import org.junit.Rule;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.Timeout;

public final class TaskTest {
  @Rule public final Timeout timeout = Timeout.seconds(120);

  private static final Map<Op, BinaryOperator<Long>> ORACLES =
      Map.of(Op.SUM, Long::sum, Op.COUNT, Long::sum, Op.MIN, Math::min, Op.MAX, Math::max);

  private static Map<Object, List<Object>> pullRows(Task task) {
    Map<Object, List<Object>> result = new HashMap<>();
    for (Rows rows; (rows = task.pullRows()) != null;) {
      for (int row = 0; row < rows.count(); row++) {
        List<Object> cells = new ArrayList<>();
        for (String name : rows.names()) {
          cells.add(rows.get(name, row));
        }
        result.put(cells.get(0), cells.subList(1, cells.size()));
      }
    }
    return result;
  }

  @Test
  public void aTableIsExactAcrossSenders() {
    TaskOptions receiving = new TaskOptions().listen("127.0.0.1:0").senders(2);
    String[] aggregates = {"sum:debit", "count", "total=sum:weight", "mean:n"};
    try (Task receiver = Task.open(receiving.keys("kind, exactly").aggregates(aggregates))) {
      for (int i = 0; i < 2; i++) {
        TaskOptions sending = new TaskOptions().to(receiver.address());
        try (Task sender = Task.open(sending.keys("kind, exactly").aggregates(aggregates))) {
          sender.pushRows(
              new Rows()
                  .add("kind, exactly", new String[] {"card", "wage", "card"})
                  .add("debit",
                       new BigDecimal[] {new BigDecimal(i == 0 ? "12.5" : "0.75"), null, null})
                  .add("weight", new double[] {i == 0 ? 0x1p53 : 0, 0.5, 1})
                  .add("n", new int[] {1, 2, i}));
          sender.finish();
        }
      }
      assertEquals(Map.of("card",
                          Arrays.<Object>asList(new BigDecimal("13.25"), 4L, 0x1p53 + 2, 0.75),
                          "wage", Arrays.<Object>asList(null, 2L, 1.0, 2.0)),
                   pullRows(receiver));
    }
  }

  @Test
  public void everyClassIsAKeyAndHasAMaximum() {
    Object[][] pairs = {
        {-1L, Long.MAX_VALUE},
        {-0.5, 1e300},
        {false, true},
        {"", "\u00e9"},
        {new BigDecimal("-1.50"), new BigDecimal("123456789012345678901234567890123456.78")},
        {new UUID(1, -1), new UUID(-1, 1)},
        {LocalDate.of(1, 1, 1), LocalDate.of(9999, 12, 31)},
        {LocalDateTime.of(1969, 1, 1, 0, 0, 0, 1000), LocalDateTime.of(9999, 1, 1, 0, 0)},
        {Instant.ofEpochSecond(-1, 1), Instant.EPOCH},
        {LocalTime.NOON, LocalTime.MAX},
        {Duration.ofMillis(-1500), Duration.ofDays(9)}};
    for (Object[] pair : pairs) {
      try (Task task = Task.open(new TaskOptions().keys("k").aggregates("max:v"))) {
        task.pushRows(new Rows()
                          .add("k", new Object[] {pair[0], pair[0], null})
                          .add("v", new Object[] {pair[1], pair[0], null}));
        Map<Object, List<Object>> expected = new HashMap<>(Map.of(pair[0], List.of(pair[1])));
        expected.put(null, Arrays.asList((Object)null));
        assertEquals(expected, pullRows(task));
      }
    }
    assertThrows(IllegalArgumentException.class, () -> new Rows().add("v", new Object[] {1L, 0.5}));
    assertThrows(IllegalArgumentException.class,
                 () -> new Rows().add("a", new int[1]).add("b", new int[2]));
  }

  @Test
  public void aTableOfManyBatchesSpills() {
    TaskOptions options =
        new TaskOptions().keys("k").aggregates("sum:k").threads(1).memoryLimit(1 << 20);
    try (Task task = Task.open(options.spillDir(System.getProperty("java.io.tmpdir")))) {
      task.pushRows(new Rows().add("k", LongStream.range(0, 50_000).toArray()));
      Map<Object, List<Object>> result = pullRows(task);
      assertEquals(50_000, result.size());
      result.forEach((key, cells) -> assertEquals(List.of(key), cells));
    }
  }

  private static final class Background<T> extends FutureTask<T> {
    final Thread thread = new Thread(this);

    Background(Callable<T> work) {
      super(work);
      thread.start();
    }

    void awaitNativeCall() {
      for (StackTraceElement[] calls = {};
           calls.length == 0 || !calls[0].getClassName().equals("io.libask.Native");) {
        calls = thread.getStackTrace();
      }
    }
  }

  private static Map<String, Long> pushRandom(Task task, Op op, long seed, int count) {
    Random random = new Random(seed);
    Map<String, Long> expected = new HashMap<>();
    Batch batch = new Batch(10_000, 0);
    for (int i = 0; i < count; i++) {
      int number = random.nextInt(5_000);
      String key =
          number == 0 ? "" : (number + "\0\u00FF").repeat(number < 9 ? 20_000 : number % 4 + 1);
      long value = random.nextLong() >> 20 + random.nextInt(44);
      if (!batch.add(key.getBytes(ISO_8859_1), value)) {
        task.push(batch);
        batch.clear();
        assertTrue(batch.add(key.getBytes(ISO_8859_1), value));
      }
      expected.merge(key, op == Op.COUNT ? 1 : value, ORACLES.get(op));
    }
    task.push(batch);
    return expected;
  }

  private static Map<String, Long> pullAll(Task task, Batch batch) {
    Map<String, Long> totals = new HashMap<>();
    while (task.pull(batch)) {
      for (int i = 0; i < batch.count(); i++) {
        assertEquals(null, totals.put(new String(batch.key(i), ISO_8859_1), batch.value(i)));
      }
    }
    return totals;
  }

  private static void assertFails(Status status, String cause, ThrowingRunnable call) {
    AskException error = assertThrows(AskException.class, call);
    assertEquals(error.getMessage(), status, error.status());
    assertTrue(error.getMessage(), error.getMessage().contains(cause));
  }

  private static Task openLoneReceiver() {
    return Task.open(new TaskOptions().listen("127.0.0.1:0").joinTimeout(Duration.ofMinutes(5)));
  }

  private static int openFiles() {
    return new File("/proc/self/fd").list().length;
  }

  @Test
  public void eachOperatorMatchesAHashMapAndCanBeReadAgain() {
    for (Op op : Op.values()) {
      try (Task task = Task.open(new TaskOptions().backend("softswitch").op(op))) {
        Map<String, Long> expected = pushRandom(task, op, 1, 30_000);
        assertEquals(expected, pullAll(task, new Batch()));
        task.rewind();
        assertEquals(expected, pullAll(task, new Batch(7, 0)));
        assertEquals(expected.size(), task.stats().keys);
        assertEquals(30_000, task.stats().tuplesIn);
        assertEquals("softswitch", task.stats().backend);
      }
    }
  }

  @Test
  public void statsSayWhatTheSwitchKeptAndWhy() {
    try (Task task =
             Task.open(new TaskOptions().backend("softswitch").combine(false).decimals(2))) {
      Batch batch = new Batch();
      for (int i = 0; i < 4; i++) {
        batch.add(new byte[] {'a'}, 1);
      }
      task.push(batch);
      task.pull(batch);
      assertEquals(0.75, task.stats().kept, 0);
      assertEquals(io.libask.Stats.MissCause.NEW_KEYS, task.stats().missCause);
    }
  }

  @Test
  public void statsCountWhatALostSwitchCost() throws Exception {
    Process ask =
        new ProcessBuilder(System.getenv("ASK_COMMAND"), "switch", "--listen", "127.0.0.1:0")
            .start();
    try {
      String address = ask.errorReader().readLine().replaceAll(".* ", "");
      TaskOptions options = new TaskOptions().switchAddress(address).combine(false);
      try (Task task = Task.open(options.threads(3).replayMemory(16 << 20))) {
        Map<String, Long> expected = pushRandom(task, Op.SUM, 1, 30_000);
        ask.destroyForcibly().waitFor();
        assertEquals(expected, pullAll(task, new Batch()));
        assertEquals(1, task.stats().switchLosses);
        assertTrue(task.stats().tuplesReplayed > 1);
        assertEquals(0, task.stats().reconnections);
      }
    } finally {
      ask.destroyForcibly();
    }
    assertFails(Status.USAGE, "threads", () -> Task.open(new TaskOptions().threads(1000)));
  }

  @Test
  public void sendersShuffleToReceiversWithASecret() {
    TaskOptions common = new TaskOptions()
                             .name("t\uD83D\uDE00")
                             .secret(new byte[16])
                             .senders(2)
                             .backend("softswitch");
    try (Task first = Task.open(common.listen("127.0.0.1:0").partition(0, 2));
         Task second = Task.open(common.partition(1, 2))) {
      Map<String, Long> expected = new HashMap<>(), totals = new HashMap<>();
      TaskOptions to =
          new TaskOptions().name("t\uD83D\uDE00").to(first.address(), second.address());
      assertFails(Status.REFUSED, "secret", () -> {
        try (Task stranger = Task.open(to)) {
          stranger.finish();
        }
      });
      for (int rank = 0; rank < 2; rank++) {
        try (Task sender = Task.open(to.secret(new byte[16]).rank(rank))) {
          pushRandom(sender, Op.SUM, rank, 20_000)
              .forEach((k, v) -> expected.merge(k, v, Long::sum));
          sender.finish();
        }
      }
      totals.putAll(pullAll(second, new Batch()));
      totals.keySet().forEach(
          key -> assertEquals(1, Task.partitionOf(key.getBytes(ISO_8859_1), key.length(), 2)));
      totals.putAll(pullAll(first, new Batch()));
      assertEquals(expected, totals);
    }
  }

  @Test
  public void sendersWithoutARankFinishCloseAndFollowOneAnother() {
    try (Task receiver = Task.open(new TaskOptions().listen("127.0.0.1:0").senders(3))) {
      Map<String, Long> expected = new HashMap<>();
      for (int seed = 0; seed < 3; seed++) {
        try (Task sender = Task.open(new TaskOptions().to(receiver.address()))) {
          pushRandom(sender, Op.SUM, seed, 100).forEach((k, v) -> expected.merge(k, v, Long::sum));
          sender.finish();
        }
      }
      assertEquals(expected, pullAll(receiver, new Batch()));
    }
  }

  @Test
  public void aDeferredVerdictWaitsForTheConfirmation() {
    TaskOptions deferring = new TaskOptions().listen("127.0.0.1:0").senders(1).deferVerdict(true);
    for (boolean confirms : List.of(true, false)) {
      Task receiver = Task.open(deferring);
      try (Task sender = Task.open(new TaskOptions().to(receiver.address()))) {
        assertFalse(sender.test() || receiver.test());
        Map<String, Long> expected = pushRandom(sender, Op.SUM, 1, 100);
        sender.finish();
        assertEquals(expected, pullAll(receiver, new Batch()));
        assertTrue(receiver.test());
        assertFalse(sender.test());
        if (confirms) {
          receiver.confirm();
          receiver.close();
          sender.await();
          assertTrue(sender.test());
        } else {
          receiver.close();
          assertFails(Status.PEER, "stored", sender::await);
          assertFails(Status.PEER, "stored", sender::test);
        }
      }
    }
  }

  @Test
  public void openingWaitsIfAskedTo() {
    TaskOptions options;
    try (Task receiver = openLoneReceiver()) {
      options = new TaskOptions().to(receiver.address()).joinTimeout(Duration.ofMillis(50));
    }
    Task.open(options).close();
    assertFails(Status.TIMEOUT, "127.0.0.1", () -> Task.open(options.openInBackground(false)));
  }

  @Test
  public void optionsAreNotChangedSilently() {
    TaskOptions options = new TaskOptions();
    assertThrows(IllegalArgumentException.class, () -> options.run("a\uD800"));
    assertThrows(IllegalArgumentException.class, () -> options.deadline(Duration.ofNanos(-1)));
    assertThrows(NullPointerException.class, () -> options.to("127.0.0.1:1", null));
  }

  @Test
  public void threadsPushAndPullAtOnce() throws Exception {
    try (Task task = Task.open(new TaskOptions())) {
      Map<String, Long> expected = new HashMap<>(), totals = new HashMap<>();
      Background<Map<String, Long>> pusher =
          new Background<>(() -> pushRandom(task, Op.SUM, 1, 50_000));
      expected.putAll(pushRandom(task, Op.SUM, 2, 50_000));
      pusher.get().forEach((key, value) -> expected.merge(key, value, Long::sum));
      Background<Map<String, Long>> puller = new Background<>(() -> pullAll(task, new Batch(9, 0)));
      totals.putAll(pullAll(task, new Batch(9, 0)));
      puller.get().forEach((key, value) -> assertEquals(null, totals.put(key, value)));
      assertEquals(expected, totals);
    }
  }

  @Test
  public void errorsNameTheirCause() {
    assertFails(Status.BACKEND, "nonesuch", () -> Task.open(new TaskOptions().backend("nonesuch")));
    assertFails(Status.USAGE, "at least 16",
                () -> Task.open(new TaskOptions().secret(new byte[3])));
    assertThrows(IllegalArgumentException.class, () -> new TaskOptions().name("a\0b"));
    assertThrows(IllegalArgumentException.class, () -> new Batch().add(new byte[65_536], 1));
    assertThrows(IndexOutOfBoundsException.class, () -> new Batch(4, 0).setCount(5));
    assertThrows(IndexOutOfBoundsException.class, () -> Task.partitionOf(new byte[2], 3, 1));
    try (Task task = Task.open(new TaskOptions())) {
      assertThrows(NullPointerException.class, () -> task.push(null));
      Batch batch = new Batch();
      batch.add("huge".getBytes(ISO_8859_1), Long.MAX_VALUE);
      task.push(batch);
      task.push(batch);
      assertFails(Status.OVERFLOW, "huge", () -> task.pull(batch));
    }
  }

  @Test
  public void aClosedTaskRefusesEveryCall() {
    Task task = Task.open(new TaskOptions());
    task.close();
    task.close();
    task.cancel("too late");
    for (ThrowingRunnable call : List.<ThrowingRunnable>of(
             ()
                 -> task.push(new Batch()),
             ()
                 -> task.pull(new Batch()),
             task::finish, task::await, task::test, task::confirm, task::stats, task::address)) {
      assertThrows(IllegalStateException.class, call);
    }
  }

  @Test
  public void anInterruptOrACloseWakesAWaitingCall() throws Exception {
    for (boolean interrupts : List.of(true, false)) {
      Task task = openLoneReceiver();
      Background<Boolean> waiter = new Background<>(() -> {
        assertFails(Status.CANCELLED, interrupts ? "interrupted" : "closed", task::await);
        return Thread.interrupted();
      });
      waiter.awaitNativeCall();
      if (interrupts) {
        waiter.thread.interrupt();
      } else {
        task.close();
      }
      assertEquals(interrupts, waiter.get());
      task.close();
    }
  }

  @Test
  public void closingInTheMidstOfCallsCrashesNothingAndLeaksNothing() throws Exception {
    Task.open(new TaskOptions()).close();
    int before = openFiles();
    for (int round = 0; round < 100; round++) {
      Task task = Task.open(new TaskOptions());
      List<Background<?>> callers = new ArrayList<>();
      callers.add(new Background<>(() -> pushRandom(task, Op.SUM, 1, Integer.MAX_VALUE)));
      callers.add(new Background<>(() -> pushRandom(task, Op.SUM, 2, Integer.MAX_VALUE)));
      callers.get(0).awaitNativeCall();
      callers.get(round % 2).thread.interrupt();
      task.close();
      for (Background<?> caller : callers) {
        Throwable error = assertThrows(ExecutionException.class, caller::get).getCause();
        assertTrue(error.toString(),
                   error instanceof AskException || error instanceof IllegalStateException);
      }
    }
    assertFalse(openFiles() > before);
  }

  @Test
  public void offsetsThatChangeDuringAPushCrashNothing() throws Exception {
    Batch batch = new Batch();
    batch.setCount(4096);
    Background<Void> scribbler = new Background<>(() -> {
      for (Random random = new Random(1); !Thread.interrupted();) {
        int at = 1 + random.nextInt(4095);
        for (int offset : new int[] {random.nextInt() | 1 << 20, 0}) {
          batch.offsets().put(at, offset);
          Thread.yield();
        }
      }
      return null;
    });
    for (int refusals = 0; refusals < 20; refusals++) {
      try (Task task = Task.open(new TaskOptions())) {
        assertFails(Status.USAGE, "key", () -> {
          for (;;) {
            task.push(batch);
          }
        });
      }
    }
    scribbler.thread.interrupt();
    scribbler.get();
  }

  @Test
  public void aForgottenTaskIsClosedByTheCollector() throws InterruptedException {
    Task.open(new TaskOptions()).close();
    int before = openFiles();
    openLoneReceiver();
    while (openFiles() > before) {
      System.gc();
      Thread.sleep(10);
    }
  }
}
