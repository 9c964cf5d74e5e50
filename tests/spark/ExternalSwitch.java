import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** `ask switch`, with a key file. */
final class ExternalSwitch {
  /** A lease gets half of them only while more than half are free. */
  private static final int CELLS = 8192;

  final Path keyFile = Cluster.folder.resolve(UUID.randomUUID() + ".key");
  final String address;
  private final Process process;
  private final long idleStreams;

  ExternalSwitch() throws IOException, InterruptedException {
    assertEquals(0, ask("keygen", keyFile).waitFor());
    // As some editors would save it.
    Files.writeString(keyFile, "\uFEFF" + Files.readString(keyFile) + "\r\n");
    process = ask("switch", "--listen", "127.0.0.1:0", "--cells", CELLS, "--key-file", keyFile);
    address = process.inputReader().readLine().replaceAll(".* ", "");
    idleStreams = Remains.streams(process.toHandle());
  }

  private static Process ask(Object... arguments) throws IOException {
    List<String> command =
        Stream.concat(Stream.of(System.getenv("ASK_COMMAND")), Stream.of(arguments))
            .map(String::valueOf)
            .toList();
    return new ProcessBuilder(command).redirectErrorStream(true).start();
  }

  void kill() throws InterruptedException {
    process.destroyForcibly().waitFor();
  }

  void assertAllCellsAreFree() throws IOException {
    if (!process.isAlive()) {
      return;
    }
    Patience.until("the switch has no connection",
                   () -> Remains.streams(process.toHandle()) == idleStreams);
    Process job =
        ask("reduce", "--switch", address, "--key-file", keyFile, "--stats", "/dev/stdout");
    job.getOutputStream().close();
    String stats = new String(job.getInputStream().readAllBytes());
    assertTrue(stats, Pattern.compile("\\bcells\\W+" + CELLS / 2 + "\\b").matcher(stats).find());
  }
}
