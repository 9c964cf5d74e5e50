import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.deploy.master.Master;
import org.apache.spark.deploy.worker.Worker;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.Utils;
import scala.Option;

/**
 * What Spark's local-cluster is: a master and workers in the driver, and executors as processes.
 * Here each worker has a host of its own, since Spark starts a speculative attempt only on another.
 */
final class Cluster {
  private static final List<String> HOSTS = List.of("127.0.0.1", "127.0.0.2");
  private static final int CORES = 2, MEMORY_MB = 600;
  private static final List<RpcEnv> DAEMONS = new ArrayList<>();

  static Path folder, localFolder;
  static JavaSparkContext spark;
  static SparkSession session;
  static Witness witness;

  private Cluster() {}

  static void start() throws IOException {
    folder = Utils.createTempDir().toPath();
    localFolder = Path.of(Utils.getLocalDir(new SparkConf()));
    SparkConf conf =
        new SparkConf()
            .setAppName("libask's tests")
            .set("spark.log.level", "OFF")
            .set("spark.ui.enabled", "false")
            .set("spark.ui.showConsoleProgress", "false")
            .set("spark.master.rest.enabled", "false")
            .set("spark.executor.memory", MEMORY_MB + "m")
            .set("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
            .set("spark.executorEnv.SPARK_SCALA_VERSION", "2.13")
            // Too long for a run's id, so that a task that took it would fail.
            .set("spark.executorEnv.ASK_RUN", "r".repeat(300))
            .set("spark.default.parallelism", "2")
            .set("spark.locality.wait", "0")
            .set("spark.shuffle.io.maxRetries", "0")
            .set("spark.speculation", "true")
            .set("spark.speculation.quantile", "0.5")
            .set("spark.speculation.multiplier", "1")
            .set("spark.speculation.efficiency.enabled", "false")
            .set("spark.sql.shuffle.partitions", "1")
            .set("spark.sql.adaptive.enabled", "false")
            .set("spark.sql.warehouse.dir", folder.resolve("warehouse").toString());
    RpcEnv master = Master.startRpcEnvAndEndpoint(HOSTS.get(0), 0, 0, conf)._1();
    String[] url = {master.address().toSparkURL()};
    for (String host : HOSTS) {
      DAEMONS.add(Worker.startRpcEnvAndEndpoint(
          host, 0, 0, CORES, MEMORY_MB, url, folder.resolve(host).toString(),
          Option.apply(DAEMONS.size()), conf, Option.empty()));
    }
    DAEMONS.add(master);
    spark = new JavaSparkContext(conf.setMaster(url[0]));
    speculate(false);
    session = SparkSession.builder().getOrCreate();
    witness = new Witness(spark.sc());
  }

  static void stop() {
    spark.stop();
    DAEMONS.forEach(RpcEnv::shutdown);
  }

  /** Each stage reads this anew. The thread that speculates starts with the context, or never. */
  static void speculate(boolean speculates) {
    spark.sc().conf().set("spark.speculation", String.valueOf(speculates));
  }

  static void awaitExecutors() {
    Patience.until("all executors run", () -> executors().size() == HOSTS.size());
    Patience.until("Spark knows them", () -> spark.sc().getExecutorIds().size() == HOSTS.size());
  }

  static List<ProcessHandle> executors() {
    return withArguments("--executor-id");
  }

  static ProcessHandle executor(String id) {
    return withArguments("--executor-id\0" + id + "\0").get(0);
  }

  private static List<ProcessHandle> withArguments(String part) {
    return ProcessHandle.current()
        .children()
        .filter(child -> {
          try {
            return Files.readString(Path.of("/proc/" + child.pid(), "cmdline")).contains(part);
          } catch (IOException ended) {
            return false;
          }
        })
        .toList();
  }
}
