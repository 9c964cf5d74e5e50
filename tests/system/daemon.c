#include "system/daemon.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void daemon_start(struct daemon *daemon) {
  const char *command = getenv("ASK_COMMAND");
  cr_assert_not_null(command, "ASK_COMMAND must name the ask program");
  int ends[2];
  cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
  daemon->pid = fork();
  if (daemon->pid == 0 && command) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDERR_FILENO);
    execl(command, command, "switch", "--listen", "127.0.0.1:0", NULL);
    _exit(EXIT_FAILURE);
  }
  cr_assert_gt(daemon->pid, 0);
  close(ends[1]);
  daemon->log = fdopen(ends[0], "r");
  cr_assert_eq(fscanf(daemon->log, "listening on %63s", daemon->address), 1);
}

void daemon_stop(struct daemon *daemon) {
  int status;
  kill(daemon->pid, SIGTERM);
  cr_assert_eq(waitpid(daemon->pid, &status, 0), daemon->pid);
  cr_assert_eq(status, 0);
  fclose(daemon->log);
}

size_t daemon_descriptors(const struct daemon *daemon) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd", (int)daemon->pid);
  DIR *folder = opendir(path);
  cr_assert_not_null(folder);
  size_t count = 0;
  for (const struct dirent *entry; folder && (entry = readdir(folder));)
    count += entry->d_name[0] != '.';
  if (folder)
    closedir(folder);
  return count;
}

/* smaps_rollup walks the pages, where statm gives an estimate. */
size_t daemon_resident_kib(const struct daemon *daemon) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/smaps_rollup", (int)daemon->pid);
  FILE *file = fopen(path, "re");
  size_t kib = 0;
  cr_assert_not_null(file);
  cr_assert_eq(fscanf(file, "%*[^\n] Rss: %zu", &kib), 1);
  fclose(file);
  return kib;
}
