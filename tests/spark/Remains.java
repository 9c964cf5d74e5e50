import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;

/** What a process holds, as the kernel sees it. */
final class Remains {
  private static final int INODE_COLUMN = 9;

  private Remains() {}

  /** A context's thread ends when its memory is freed. Only libask uses UDP here. */
  static List<String> ofLibask(ProcessHandle process) throws IOException {
    List<String> remains = new ArrayList<>();
    for (Path thread : entries(process, "task")) {
      try {
        remains.add(Files.readString(thread.resolve("comm")).strip());
      } catch (IOException ended) {
        continue;
      }
    }
    remains.retainAll(Set.of("ask-context", "ask-worker"));
    Set<String> udp = udpSockets();
    files(process).stream().filter(udp::contains).forEach(remains::add);
    return remains;
  }

  /** Not for UDP, where a switch opens a socket with each of its threads. */
  static long streams(ProcessHandle process) throws IOException {
    List<String> files = files(process);
    files.removeAll(udpSockets());
    return files.stream().filter(file -> file.startsWith("socket:")).count();
  }

  private static Set<String> udpSockets() throws IOException {
    return Files.readAllLines(Path.of("/proc/net/udp"))
        .stream()
        .map(line -> "socket:[" + line.strip().split(" +")[INODE_COLUMN] + "]")
        .collect(Collectors.toSet());
  }

  private static List<String> files(ProcessHandle process) {
    List<String> files = new ArrayList<>();
    for (Path descriptor : entries(process, "fd")) {
      try {
        files.add(Files.readSymbolicLink(descriptor).toString());
      } catch (IOException closed) {
        continue;
      }
    }
    return files;
  }

  private static List<Path> entries(ProcessHandle process, String folder) {
    File[] entries = new File("/proc/" + process.pid(), folder).listFiles();
    return entries == null ? List.of() : List.of(entries).stream().map(File::toPath).toList();
  }
}
