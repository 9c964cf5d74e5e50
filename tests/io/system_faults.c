/* Preloaded into a process under test, it makes the system misbehave as these variables say:
 *   FAULT_SEND, FAULT_RECV    an errno for two calls in three on TCP sockets
 *   FAULT_BELL                an errno for two sends in three on Unix sockets
 *   FAULT_ACCEPT              an errno for the first calls
 *   FAULT_NETLINK             an errno for opening a netlink socket
 *   FAULT_SEGMENT             an errno for UDP datagrams that are to be segmented
 *   FAULT_BUFFERS             the most that a socket's buffers get, as net.core.wmem_max says
 *   FAULT_NAMES               a folder that replaces DNS. The file NAME holds an address, or "hang"
 *   FAULT_PROC                a folder with the files cgroup and mountinfo, for /proc/self's */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#define REAL(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))
enum { FAILED_ACCEPTS = 3 };

static bool fails(const char *variable) {
  const char *error = getenv(variable);
  if (error)
    errno = (int)strtol(error, NULL, 10);
  return error;
}

static bool is_tcp(int fd) {
  int protocol = 0;
  getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
  return protocol == IPPROTO_TCP;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t send(int fd, const void *data, size_t size, int flags) {
  static atomic_uint calls;
  return is_tcp(fd) && ++calls % 3 && fails("FAULT_SEND") ? -1 : REAL(send)(fd, data, size, flags);
}

ssize_t recv(int fd, void *data, size_t size, int flags) {
  static atomic_uint calls;
  return is_tcp(fd) && ++calls % 3 && fails("FAULT_RECV") ? -1 : REAL(recv)(fd, data, size, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
  static atomic_uint calls;
  const struct sockaddr *to = message->msg_name;
  return to && to->sa_family == AF_UNIX && ++calls % 3 && fails("FAULT_BELL")
             ? -1
             : REAL(sendmsg)(fd, message, flags);
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *size, int flags) {
  static atomic_uint calls;
  return ++calls <= FAILED_ACCEPTS && fails("FAULT_ACCEPT")
             ? -1
             : REAL(accept4)(fd, address, size, flags);
}

int socket(int family, int type, int protocol) {
  return family == AF_NETLINK && fails("FAULT_NETLINK") ? -1 : REAL(socket)(family, type, protocol);
}

int setsockopt(int fd, int level, int name, const void *value, socklen_t size) {
  const char *most = getenv("FAULT_BUFFERS");
  int capped = most ? (int)strtol(most, NULL, 10) : 0;
  bool is_capped = most && level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF);
  return REAL(setsockopt)(fd, level, name, is_capped ? &capped : value, size);
}

static bool is_batch(struct msghdr *message) {
  for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each; each = CMSG_NXTHDR(message, each))
    if (each->cmsg_level == SOL_UDP && each->cmsg_type == UDP_SEGMENT)
      return true;
  return false;
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags) {
  if (!getenv("FAULT_SEGMENT"))
    return REAL(sendmmsg)(fd, messages, count, flags);
  return is_batch(&messages->msg_hdr) && fails("FAULT_SEGMENT")
             ? -1
             : REAL(sendmmsg)(fd, messages, 1, flags);
}

/* No name reaches the real resolver. Each lookup of one adds a line to NAME.asked. */
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
  struct addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  int error = REAL(getaddrinfo)(host, port, &numeric, found);
  const char *folder = getenv("FAULT_NAMES");
  if (error != EAI_NONAME || (hints->ai_flags & AI_NUMERICHOST) || !folder)
    return error;
  char path[PATH_MAX], address[64] = "";
  snprintf(path, sizeof path, "%s/%s", folder, host);
  FILE *file = fopen(path, "re");
  if (file) {
    (void)!fgets(address, sizeof address, file);
    fclose(file);
  }
  snprintf(path, sizeof path, "%s/%s.asked", folder, host);
  if ((file = fopen(path, "ae"))) {
    fputs("\n", file);
    fclose(file);
  }
  while (strcmp(address, "hang") == 0)
    pause();
  return *address ? REAL(getaddrinfo)(address, port, &numeric, found) : EAI_NONAME;
}

FILE *fopen(const char *path, const char *mode) {
  const char *folder = getenv("FAULT_PROC");
  if (!folder ||
      (strcmp(path, "/proc/self/cgroup") != 0 && strcmp(path, "/proc/self/mountinfo") != 0))
    return REAL(fopen)(path, mode);
  char replaced[PATH_MAX];
  snprintf(replaced, sizeof replaced, "%s%s", folder, strrchr(path, '/'));
  return REAL(fopen)(replaced, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
