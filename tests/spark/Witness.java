import io.libask.spark.Ask;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.LogEvent;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.AbstractAppender;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** What a user can see of the way that a job took: the metrics, and the warnings in the log. */
final class Witness extends SparkListener {
  static final String PUSHED = "libask: tuples pushed", SENT = "libask: tuples sent",
                      MEMORY = "libask: peak memory", KEPT = "libask: tuples kept by the switch",
                      FALLEN_BACK = "libask: partitions from Spark's shuffle";

  final List<String> warnings = new CopyOnWriteArrayList<>();
  private final Map<String, Long> metrics = new ConcurrentHashMap<>();
  private final SparkContext spark;

  Witness(SparkContext spark) {
    this.spark = spark;
    spark.addSparkListener(this);
    AbstractAppender appender = new AbstractAppender("witness", null, null, false, null) {
      @Override
      public void append(LogEvent event) {
        warnings.add(event.getMessage().getFormattedMessage());
      }
    };
    appender.start();
    Configurator.setLevel(Ask.class.getName(), Level.WARN);
    Logger logger = (Logger)LogManager.getLogger(Ask.class);
    logger.addAppender(appender);
    logger.setAdditive(false);
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    end.taskInfo().accumulables().foreach(each -> {
      if (each.name().isDefined() && each.update().isDefined() &&
          each.update().get() instanceof Long update) {
        metrics.merge(each.name().get(), update, Long::sum);
      }
      return null;
    });
  }

  long metric(String name) {
    catchUp();
    return metrics.getOrDefault(name, 0L);
  }

  void forget() {
    catchUp();
    metrics.clear();
    warnings.clear();
  }

  private void catchUp() {
    Patience.until("Spark's listeners have heard all", () -> {
      spark.listenerBus().waitUntilEmpty(60_000);
      return true;
    });
  }
}
