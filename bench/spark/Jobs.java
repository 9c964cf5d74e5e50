import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.sql.SparkSession;

/**
 * Runs jobs on request, in one JVM that stays warm. Each line of standard input is METHOD, INPUT,
 * OUTPUT_DIRECTORY and any NAME=VALUE settings, with tabs between. The answer is a line of
 * NAME=VALUE figures: the seconds, the process's CPU seconds, and libask's accumulators.
 */
public final class Jobs extends SparkListener {
  static final int CORES = Runtime.getRuntime().availableProcessors();

  private final SparkSession spark = SparkSession.builder().appName("bench").getOrCreate();
  private final Map<String, Object> figures = new ConcurrentHashMap<>();

  private Jobs() {}

  @Override
  public void onStageCompleted(SparkListenerStageCompleted stage) {
    stage.stageInfo().accumulables().values().foreach(each -> {
      String name = each.name().getOrElse(() -> "");
      return name.startsWith("libask") ? figures.put(name, each.value().get()) : null;
    });
  }

  private void run(String method, String input, String output) throws IOException {
    switch (method) {
    case "split":
      WordCount.split(spark, input);
      break;
    case "reduceByKey":
      WordCount.reduceByKey(spark, input, output);
      break;
    case "sumByKey":
      WordCount.sumByKey(spark, input, output);
      break;
    case "groupBy":
      WordCount.groupBy(spark, input, output);
      break;
    case "generate":
      Sums.generate(spark, input, output);
      break;
    case "scan":
      Sums.scan(spark, input);
      break;
    case "sum":
      Sums.sum(spark, input, output);
      break;
    case "aggregate":
      Sums.aggregate(spark, input, output);
      break;
    default:
      throw new IllegalArgumentException("no method " + method);
    }
  }

  private void measure(String[] request) throws IOException, TimeoutException {
    String[][] settings =
        Arrays.stream(request).skip(3).map(each -> each.split("=", 2)).toArray(String[][] ::new);
    for (String[] setting : settings) {
      spark.conf().set(setting[0], setting[1]);
      spark.sparkContext().setLocalProperty(setting[0], setting[1]);
    }
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    long cpu = system.getProcessCpuTime(), start = System.nanoTime();
    run(request[0], request[1], request[2]);
    figures.put("seconds", (System.nanoTime() - start) / 1e9);
    figures.put("cpu", (system.getProcessCpuTime() - cpu) / 1e9);
    spark.sparkContext().listenerBus().waitUntilEmpty();
    for (String[] setting : settings) {
      spark.conf().unset(setting[0]);
      spark.sparkContext().setLocalProperty(setting[0], null);
    }
  }

  private void serve() throws IOException, TimeoutException {
    spark.sparkContext().addSparkListener(this);
    spark.conf().set("spark.sql.shuffle.partitions", CORES);
    try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
      for (String request = requests.readLine(); request != null; request = requests.readLine()) {
        figures.clear();
        measure(request.split("\t"));
        // Collect now, off the clock, rather than while the next program is being timed.
        System.gc();
        System.out.println(
            String.join("\t", figures.entrySet().stream().map(Object::toString).toList()));
      }
    } finally {
      spark.stop();
    }
  }

  public static void main(String[] arguments) throws IOException, TimeoutException {
    new Jobs().serve();
  }
}
