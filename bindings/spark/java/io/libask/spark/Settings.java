package io.libask.spark;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.libask.AskException;
import io.libask.Task;
import io.libask.TaskOptions;
import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkContext;
import org.apache.spark.network.util.JavaUtils;
import scala.Tuple2;

/**
 * The spark.ask.* settings of one operation, as in docs/guides/spark.md. A 0 or a null is not set.
 * A thread's local properties override the session, which overrides Spark's configuration. Only in
 * the last is a misspelt name refused.
 */
record Settings(boolean enabled, boolean explainFallback, int partitions, Duration timeout,
                long memoryLimit, long combinerMemory, int cells, Boolean combine, String backend,
                String switchAddress, String layout, String keyFile, byte[] secret,
                boolean insecure) implements Serializable {
  private static final String PREFIX = "spark.ask.";
  private static final int SECRET_SIZE = 32;
  private static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(30);

  private static final class Reader {
    private final SparkContext spark;
    private final Function<String, String> session;
    private final Set<String> known = new TreeSet<>();

    Reader(SparkContext spark, Function<String, String> session) {
      this.spark = spark;
      this.session = session;
    }

    <T> T get(String name, Function<String, T> parse, T otherwise) {
      return get(name, null, parse, otherwise);
    }

    /** Unless it is null, `variable` names the driver's own, which stands in for the setting. */
    <T> T get(String name, String variable, Function<String, T> parse, T otherwise) {
      String key = PREFIX + name, text = spark.getLocalProperty(key);
      known.add(key);
      text = text != null ? text : session.apply(key);
      text = text != null ? text : spark.conf().get(key, null);
      if (text == null && variable != null &&
          !System.getenv().getOrDefault(variable, "").isEmpty()) {
        key = variable;
        text = System.getenv(variable);
      }
      try {
        return text == null ? otherwise : parse.apply(text.strip());
      } catch (IllegalArgumentException | AskException error) {
        throw new IllegalArgumentException(key + " is \"" + text + "\": " + error.getMessage());
      }
    }

    void refuseOthers() {
      for (Tuple2<String, String> setting : spark.conf().getAllWithPrefix(PREFIX)) {
        if (!known.contains(PREFIX + setting._1())) {
          throw new IllegalArgumentException("no setting " + PREFIX + setting._1() +
                                             "; there are " + known);
        }
      }
    }
  }

  /** `session` gives a SQL session's value for a key, or null. */
  static Settings of(SparkContext spark, Function<String, String> session) {
    Reader reader = new Reader(spark, session);
    String switchAddress = reader.get("switch", "ASK_SWITCH", text -> text, "");
    Path keyFile = reader.get("keyFile", "ASK_KEY_FILE", Settings::keyFile, null);
    // Tasks carry the settings, so a key that outlives the operation must not be in them unless
    // Spark encrypts them.
    byte[] secret = switchAddress.isEmpty()                   ? newSecret()
                    : keyFile != null && encryptsTasks(spark) ? readKey(keyFile)
                                                              : null;
    Settings settings = new Settings(
        reader.get("enabled", Settings::flag, true),
        reader.get("explainFallback", Settings::flag, false),
        reader.get("partitions", Settings::count, 0),
        Duration.ofMillis(reader.get("timeout", "ASK_TIMEOUT", Settings::milliseconds,
                                     DEFAULT_TIMEOUT.toMillis())),
        reader.get("memoryLimit", Settings::bytes, 0L),
        reader.get("combinerMemory", Settings::bytes, 0L), reader.get("cells", Settings::count, 0),
        reader.get("combine", Settings::flag, null),
        reader.get("backend", "ASK_BACKEND", text -> text, null), switchAddress,
        reader.get("layout", text -> text, null),
        secret == null && keyFile != null ? keyFile.toString() : null, secret,
        reader.get("insecure", "ASK_INSECURE", Settings::flag, false));
    reader.refuseOthers();
    return settings;
  }

  private static boolean flag(String text) {
    if (!text.matches("(?i)true|false|1|0")) {
      throw new IllegalArgumentException("it must be true or false");
    }
    return text.matches("(?i)true|1");
  }

  private static long positive(long number) {
    if (number <= 0) {
      throw new IllegalArgumentException("it must be above 0");
    }
    return number;
  }

  private static int count(String text) {
    return (int)positive(Integer.parseInt(text));
  }

  private static long bytes(String text) {
    return positive(JavaUtils.byteStringAsBytes(text));
  }

  /** A bare number is in seconds, as in ASK_TIMEOUT and in Spark's own timeouts. */
  private static long milliseconds(String text) {
    return positive(text.matches("[\\d.]+") ? Math.round(1000 * Double.parseDouble(text))
                                            : JavaUtils.timeStringAsMs(text));
  }

  private static boolean encryptsTasks(SparkContext spark) {
    SecurityManager security = spark.env().securityManager();
    return security.isAuthenticationEnabled() && security.isEncryptionEnabled();
  }

  private static Path keyFile(String path) {
    // The library says whether the file is fit, and so refuses one that others can write.
    Task.open(new TaskOptions().keyFile(path).backend("none").timeout(DEFAULT_TIMEOUT)).close();
    return Path.of(path).toAbsolutePath();
  }

  /** As the library does, it drops a byte-order mark and the white space around the key. */
  private static byte[] readKey(Path path) {
    try {
      String key = Files.readString(path, ISO_8859_1);
      return key.replaceAll("^(\\xEF\\xBB\\xBF)?\\s*|\\s+$", "").getBytes(ISO_8859_1);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static byte[] newSecret() {
    byte[] secret = new byte[SECRET_SIZE];
    new SecureRandom().nextBytes(secret);
    return secret;
  }

  /** In an executor, whose own variable counts where the driver has named no backend. */
  boolean namesBackend() {
    String name = backend != null ? backend : System.getenv().getOrDefault("ASK_BACKEND", "");
    return !name.isEmpty() && !name.equals("auto");
  }

  TaskOptions options() {
    TaskOptions options =
        new TaskOptions().timeout(timeout).cells(cells).insecure(insecure).switchAddress(
            switchAddress);
    options = combine == null ? options : options.combine(combine);
    options = backend == null ? options : options.backend(backend);
    options = layout == null ? options : options.layout(layout);
    options = keyFile == null ? options : options.keyFile(keyFile);
    return secret == null ? options : options.secret(secret);
  }
}
