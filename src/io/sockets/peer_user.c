#include "io/sockets/peer_user.h"

#include "io/system/net.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_OVERFLOW_UID = 65534 };

/* Describes the socket from `source` to `destination` in this network namespace. An IPv6 socket
 * with mapped addresses is found by their IPv4 form. Returns 0 or an errno. */
static int find_socket(struct inet_diag_msg *found, const ask_address *source,
                       const ask_address *destination) {
  struct {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
  } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_family = (uint8_t)family_of(source),
                .sdiag_protocol = IPPROTO_TCP,
                .id = {.idiag_sport = htons(source->port),
                       .idiag_dport = htons(destination->port),
                       .idiag_if = source->scope,
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  memcpy(request.body.id.idiag_src, source->ip, sizeof source->ip);
  memcpy(request.body.id.idiag_dst, destination->ip, sizeof destination->ip);
  struct {
    struct nlmsghdr header;
    union {
      struct inet_diag_msg socket;
      struct nlmsgerr refusal;
    };
  } answer = {0};
  int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
  if (fd < 0)
    return errno;
  /* The kernel answers before send() returns. */
  int error = send(fd, &request, sizeof request, 0) < 0 || recv(fd, &answer, sizeof answer, 0) < 0
                  ? errno
                  : 0;
  close(fd);
  if (error || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return error ? error : answer.refusal.error < 0 ? -answer.refusal.error : EPROTO;
  *found = answer.socket;
  /* With no such connection, the kernel offers whatever listens on the port. */
  return found->idiag_state == TCP_LISTEN ? ENOENT : 0;
}

/* A socket that no process holds any more may be reported as root's. */
static bool is_held_open(const struct inet_diag_msg *socket) {
  uint8_t state = socket->idiag_state;
  return socket->idiag_inode &&
         (state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2);
}

static unsigned long number_in(const char *path, int position, unsigned long otherwise) {
  char line[64], *at = line;
  FILE *file = fopen(path, "re");
  if (!file)
    return otherwise;
  unsigned long number = otherwise;
  for (bool has_line = fgets(line, sizeof line, file); has_line && position > 0; position--)
    number = strtoul(at, &at, 10);
  fclose(file);
  return number;
}

/* A user namespace shows all the users that it does not map under one id. */
static bool stands_for_many_users(uid_t uid) {
  return uid == number_in("/proc/sys/kernel/overflowuid", 1, DEFAULT_OVERFLOW_UID) &&
         number_in("/proc/self/uid_map", 3, 0) != UINT32_MAX;
}

static int fail_unanswered(struct failure *failure, int error) {
  if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM)
    return fail(failure, ASK_ERROR_PEER, "cannot ask who owns the peer: %s",
                error_show(error).text);
  return fail(failure, ASK_ERROR_REFUSED,
              "the system does not say who owns the peer (sock_diag: %s); " HOW_TO_MEET_OTHERS,
              error_show(error).text);
}

static bool read_peer_address(int fd, ask_address *address) {
  union socket_address system = {.v6 = {0}};
  bool is_connected = getpeername(fd, &system.any, &(socklen_t){sizeof system}) == 0;
  *address = address_from_system(&system);
  return is_connected;
}

int peer_user_check(int fd, struct failure *failure) {
  ask_address local = socket_local_address(fd), remote;
  struct stat own;
  if (!read_peer_address(fd, &remote) || fstat(fd, &own) != 0)
    return ASK_AGAIN;
  struct inet_diag_msg peer = {0};
  int error = find_socket(&peer, &remote, &local);
  /* A kernel without tcp_diag answers ENOENT as well, but then for our own socket too. */
  bool is_elsewhere = error == ENOENT && (error = find_socket(&peer, &local, &remote)) == 0;
  /* After a reset, the addresses may have gone to a new connection. */
  if (!read_peer_address(fd, &remote))
    return ASK_AGAIN;
  if (error)
    return fail_unanswered(failure, error);
  if (is_elsewhere)
    return fail(failure, ASK_ERROR_REFUSED,
                "the peer is on another host, or in another container; " HOW_TO_MEET_OTHERS);
  if (!is_held_open(&peer))
    return ASK_AGAIN;
  if (peer.idiag_uid != own.st_uid)
    return fail(failure, ASK_ERROR_REFUSED,
                "the peer belongs to user %u, and this process to user %u; " HOW_TO_MEET_OTHERS,
                peer.idiag_uid, own.st_uid);
  if (stands_for_many_users(own.st_uid))
    return fail(failure, ASK_ERROR_REFUSED,
                "this user namespace shows other users as user %u too; " HOW_TO_MEET_OTHERS,
                own.st_uid);
  return ASK_OK;
}
