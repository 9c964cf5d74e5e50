import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.management.OperatingSystemMXBean;
import io.libask.Op;
import io.libask.spark.Ask;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.sql.SparkSession;

/**
 * Runs jobs on request, in one JVM that stays warm. Each line of standard input is SESSION, METHOD,
 * INPUT and OUTPUT_DIRECTORY, with tabs between. The answer is a line of NAME=VALUE figures: the
 * seconds, the process's CPU seconds, libask's accumulators, and a query's digest. Before the first
 * request, it prints its process id.
 */
public final class Jobs extends SparkListener {
  private static final String EXTENSIONS = "spark.sql.extensions";
  private static final double LONG_JOB_SECONDS = 0.5;
  private static final long CLEANING_MILLISECONDS = 100;

  private final SparkSession extended = SparkSession.builder().appName("bench").getOrCreate();
  private final SparkContext context = extended.sparkContext();
  private final Map<String, SparkSession> sessions =
      Map.of("libask", extended, "Spark", plainSession(context));
  private final Map<String, Double> figures = new ConcurrentHashMap<>();

  private Jobs() {}

  private static SparkSession plainSession(SparkContext context) {
    String extensions = context.conf().get(EXTENSIONS, "");
    context.conf().set(EXTENSIONS, "");
    SparkSession plain = new org.apache.spark.sql.classic.SparkSession(context);
    context.conf().set(EXTENSIONS, extensions);
    return plain;
  }

  @Override
  public void onStageCompleted(SparkListenerStageCompleted stage) {
    stage.stageInfo().accumulables().values().foreach(each -> {
      String name = each.name().getOrElse(() -> "");
      if (name.startsWith("libask")) {
        figures.merge(name, Double.valueOf(each.value().get().toString()), Math::max);
      }
      return null;
    });
  }

  private void run(SparkSession spark, String method, String input, String output)
      throws IOException {
    switch (method) {
    case "split" -> WordCount.split(spark, input);
    case "reduceByKey" -> WordCount.reduceByKey(spark, input, output);
    case "sumByKey" -> WordCount.sumByKey(spark, input, output);
    case "groupBy" -> WordCount.groupBy(spark, input, output);
    case "execute" -> spark.sql(input);
    case "collect" -> figures.putAll(Digest.inDriver(spark.sql(input)));
    case "query" -> figures.putAll(Digest.inExecutors(spark.sql(input)));
    case "aggregate" -> {
      String[] names = input.split(" "); // The table, the key and the value.
      figures.putAll(Digest.inExecutors(
          Ask.aggregate(spark.table(names[0]), List.of(names[1]), names[2], Op.SUM)));
    }
    default -> throw new IllegalArgumentException("no method " + method);
    }
  }

  private void measure(String[] request)
      throws IOException, InterruptedException, TimeoutException {
    SparkSession spark = sessions.get(request[0]);
    SparkSession.setActiveSession(spark);
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    long cpu = system.getProcessCpuTime(), start = System.nanoTime();
    run(spark, request[1], request[2], request[3]);
    figures.put("seconds", (System.nanoTime() - start) / 1e9);
    figures.put("cpu", (system.getProcessCpuTime() - cpu) / 1e9);
    context.listenerBus().waitUntilEmpty();
    // Or else the next program would pay for this one's garbage, and for deleting its shuffle.
    if (figures.get("seconds") > LONG_JOB_SECONDS) {
      System.gc();
      Thread.sleep(CLEANING_MILLISECONDS);
    }
  }

  private void serve() throws IOException, InterruptedException, TimeoutException {
    context.addSparkListener(this);
    try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      System.out.println(ProcessHandle.current().pid());
      for (String request = requests.readLine(); request != null; request = requests.readLine()) {
        figures.clear();
        measure(request.split("\t"));
        System.out.println(
            String.join("\t", figures.entrySet().stream().map(Object::toString).toList()));
      }
    } finally {
      context.stop();
    }
  }

  public static void main(String[] arguments)
      throws IOException, InterruptedException, TimeoutException {
    new Jobs().serve();
  }
}
