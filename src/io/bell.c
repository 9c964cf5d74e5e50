#include "io/bell.h"

#include "core/wire/key.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PAUSE_IF_QUEUE_IS_FULL (2 * MILLISECOND)

enum { READS_AN_EVENT = 16 };
enum bell_state { BELL_UNWATCHED, BELL_WATCHED, BELL_RUNG };

/* The memory begins with these. */
struct shared_state {
  _Alignas(64) atomic_uint state;
};

#define STATES_SIZE (MOST_NEIGHBOURS * sizeof(struct shared_state))

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
  return key_fingerprint((const uint8_t *)(uint64_t[]){hash, key_fingerprint(bytes, size)}, 16);
}

/* Machines that were restored from one snapshot differ only in their addresses. Only the first
 * counts, since later ones come and go with containers. */
static uint64_t mix_address(uint64_t hash) {
  struct ifaddrs *all, *each;
  if (getifaddrs(&all) != 0)
    return 0;
  for (each = all; each; each = each->ifa_next) {
    int family =
        each->ifa_addr && !(each->ifa_flags & IFF_LOOPBACK) ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET ||
        (family == AF_INET6 && !((struct sockaddr_in6 *)each->ifa_addr)->sin6_scope_id))
      break;
  }
  if (each)
    hash = mix(hash, address_from_system((const void *)each->ifa_addr).ip, sizeof(struct in6_addr));
  freeifaddrs(all);
  return hash;
}

/* A bell can be heard within one network namespace, and a file opened by one user. 0 if unknown. */
static uint64_t host_id(void) {
  char boot[40];
  struct stat network, users;
  int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  ssize_t size = fd < 0 ? -1 : read(fd, boot, sizeof boot);
  if (fd >= 0)
    close(fd);
  if (size <= 0 || stat("/proc/thread-self/ns/net", &network) != 0 ||
      stat("/proc/thread-self/ns/user", &users) != 0)
    return 0;
  uint64_t ids[] = {network.st_ino, users.st_ino, getuid(), geteuid()};
  return mix_address(mix(key_fingerprint((uint8_t *)boot, (size_t)size), ids, sizeof ids));
}

static socklen_t address_of(struct sockaddr_un *address, uint64_t bell) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  int size = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "ask-%016" PRIx64, bell);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
}

static int reopen(int fd, int flags) {
  char path[40];
  snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
  return open(path, flags | O_CLOEXEC);
}

union envelope {
  struct cmsghdr header;
  char bytes[CMSG_SPACE(sizeof(int))];
};

/* With the descriptor, unless that is -1. Returns 0 or an errno. */
static int send_to(const struct bell *self, uint32_t neighbour, int fd) {
  struct sockaddr_un address;
  union envelope envelope = {
      {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&envelope.header), &fd, sizeof fd);
  struct msghdr message = {.msg_name = &address,
                           .msg_namelen = address_of(&address, self->neighbours->bells[neighbour]),
                           .msg_control = &envelope,
                           .msg_controllen = fd < 0 ? 0 : sizeof envelope};
  return sendmsg(self->socket.fd, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

/* Anyone on the host can send to the socket. The kernel puts the sender's user first. */
static bool receive(struct bell *self) {
  _Alignas(
      struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int[2]))];
  struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
  if (recvmsg(self->socket.fd, &message, MSG_CMSG_CLOEXEC) < 0)
    return false;
  struct ucred sender = {.uid = (uid_t)-1};
  int fds[] = {-1, -1};
  for (struct cmsghdr *each = CMSG_FIRSTHDR(&message); each; each = CMSG_NXTHDR(&message, each)) {
    if (each->cmsg_type == SCM_CREDENTIALS)
      memcpy(&sender, CMSG_DATA(each), sizeof sender);
    else if (each->cmsg_type == SCM_RIGHTS)
      memcpy(fds, CMSG_DATA(each), MIN(each->cmsg_len - CMSG_LEN(0), sizeof fds));
  }
  bool is_wanted = self->file < 0 && !self->mapping && sender.uid == getuid();
  if (is_wanted) {
    self->file = fds[0];
    self->has_lost_file |= self->file < 0 && message.msg_flags & MSG_CTRUNC;
  }
  for (size_t i = is_wanted; i < COUNT_OF(fds) && fds[i] >= 0; i++)
    close(fds[i]);
  return true;
}

bool bell_watch(atomic_uint *state, bool is_watched) {
  return state && atomic_exchange(state, is_watched ? BELL_WATCHED : BELL_UNWATCHED) == BELL_RUNG;
}

bool bell_has_rung(const atomic_uint *state) {
  return state && atomic_load_explicit(state, memory_order_relaxed) == BELL_RUNG;
}

void bell_answer(struct bell *self) {
  actor_wake(self->memory.owner);
}

/* A thread that watches may have answered already. */
static void on_ready(struct watch *watch, uint32_t events) {
  (void)events;
  struct bell *self = CONTAINER_OF(watch, struct bell, socket);
  for (int i = 0; i < READS_AN_EVENT && receive(self); i++)
    continue;
  if (self->state)
    atomic_compare_exchange_strong(self->state, &(unsigned){BELL_RUNG}, BELL_UNWATCHED);
  bell_answer(self);
}

static bool ring(struct shared_memory *memory, uint32_t neighbour) {
  struct bell *self = CONTAINER_OF(memory, struct bell, memory);
  atomic_uint *state = &((struct shared_state *)self->mapping)[neighbour].state;
  int error =
      atomic_exchange(state, BELL_RUNG) == BELL_UNWATCHED ? send_to(self, neighbour, -1) : 0;
  if (!error || error == ECONNREFUSED)
    return true;
  atomic_compare_exchange_strong(state, &(unsigned){BELL_RUNG}, BELL_UNWATCHED);
  return false;
}

/* What travels is only a path, which the kernel lets no other user open. So nothing leaks if a rank
 * has died, and a stranger has taken its socket's name. */
static int make_file(size_t size) {
  int file = memfd_create("ask", MFD_CLOEXEC);
  if (file < 0)
    return -1;
  int path =
      fchmod(file, S_IRUSR | S_IWUSR) || ftruncate(file, (off_t)size) ? -1 : reopen(file, O_PATH);
  int error = errno;
  close(file);
  errno = error;
  return path;
}

/* A neighbour that has died is for the coordinator to name. */
static int hand_out(struct bell *self) {
  for (; self->handed < self->neighbours->count; self->handed++) {
    int error = self->handed ? send_to(self, self->handed, self->file) : 0;
    if (error && error != ECONNREFUSED)
      return error;
  }
  return 0;
}

static int map_file(struct bell *self, size_t size) {
  struct stat status;
  int file = reopen(self->file, O_RDWR);
  if (file < 0)
    return errno;
  bool fits = fstat(file, &status) == 0 && (size_t)status.st_size == size;
  void *mapping = fits ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  int error = mapping != MAP_FAILED ? 0 : fits ? errno : EINVAL;
  close(file);
  if (error)
    return error;
  madvise(mapping, size, MADV_DONTFORK);
  self->mapping = mapping;
  self->size = size;
  self->state = &((struct shared_state *)mapping)[self->neighbours->own].state;
  bell_watch(self->state, false);
  close(self->file);
  self->file = -1;
  return 0;
}

static void *map(struct shared_memory *memory, const struct neighbours *neighbours, size_t size,
                 struct failure *failure) {
  struct bell *self = CONTAINER_OF(memory, struct bell, memory);
  self->neighbours = neighbours;
  int error = self->has_lost_file ? EMFILE : 0;
  if (!neighbours->own)
    error =
        self->file < 0 && (self->file = make_file(STATES_SIZE + size)) < 0 ? errno : hand_out(self);
  if (!error && self->file >= 0)
    error = map_file(self, STATES_SIZE + size);
  if (error == EAGAIN || error == ETOOMANYREFS)
    actor_wake_by(memory->owner, self->loop->node.now + PAUSE_IF_QUEUE_IS_FULL);
  else if (error)
    fail(failure, error == ENOMEM ? ASK_ERROR_MEMORY : ASK_ERROR_SYSTEM,
         "cannot share memory with the other ranks of this host: %s; ASK_NO_SHARED_MEMORY=1 does "
         "without",
         error_show(error).text);
  return self->mapping ? (uint8_t *)self->mapping + STATES_SIZE : NULL;
}

/* A sandbox may forbid any of the steps, and the rank then uses the network. */
static bool may_make_files(void) {
  int path = make_file(0), file = path < 0 ? -1 : reopen(path, O_RDWR);
  if (path >= 0)
    close(path);
  return file >= 0 && close(file) == 0;
}

bool bell_open(struct bell *self, struct loop *loop) {
  *self = (struct bell){{host_id(), .map = map, .ring = ring}, loop, .file = -1};
  randombytes_buf(&self->memory.bell, sizeof self->memory.bell);
  int fd = self->memory.host && may_make_files()
               ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
               : -1;
  struct sockaddr_un address;
  if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
      bind(fd, (struct sockaddr *)&address, address_of(&address, self->memory.bell)) == 0)
    return watch_start(loop->epoll_fd, &self->socket, fd, EPOLLIN, on_ready) == 0;
  if (fd >= 0)
    close(fd);
  return false;
}

void bell_close(struct bell *self) {
  watch_stop(&self->socket);
  if (self->loop && self->file >= 0)
    close(self->file);
  if (self->mapping)
    munmap(self->mapping, self->size);
}
