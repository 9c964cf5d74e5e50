#include "cli/watch/metrics.h"

#include "cli/watch/own_user.h"
#include "cli/watch/view.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Scrapers must not take the descriptors that tenants need. */
enum { MOST_CONNECTIONS = 16, IDLE_SECONDS = 5, SNAPSHOT_TIMEOUT_MS = 5000 };

static unsigned write_page(FILE *out, const struct metrics *metrics, int peer, const char *path,
                           const char *method) {
  if (!metrics->is_public && !peer_is_own_user(peer)) {
    fputs("without a key, only the switch's own user on its host may read the metrics; start it "
          "with --key-file or --insecure\n",
          out);
    return MHD_HTTP_FORBIDDEN;
  }
  if (strcmp(path, "/metrics") != 0) {
    fputs("only /metrics is here\n", out);
    return MHD_HTTP_NOT_FOUND;
  }
  if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
    return MHD_HTTP_METHOD_NOT_ALLOWED;
  ask_snapshot_options options = {sizeof options, metrics->context, "", SNAPSHOT_TIMEOUT_MS};
  struct view view = {0};
  struct failure failure;
  bool is_taken = view_take(&view, &options, &failure);
  if (is_taken)
    view_write_metrics(&view, out);
  else
    fprintf(out, "%s\n", failure.text);
  view_free(&view);
  return is_taken ? MHD_HTTP_OK : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

/* Answering at the first call makes the library close the connection afterwards. */
static enum MHD_Result answer(void *metrics, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, /* NOLINT(readability-non-const-parameter) */
                              void **state) {
  (void)version, (void)upload, (void)upload_size, (void)state;
  char *page = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&page, &size);
  if (!out)
    return MHD_NO;
  int peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  unsigned status = write_page(out, metrics, peer, path, method);
  bool is_whole = !ferror(out);
  is_whole &= fclose(out) == 0;
  struct MHD_Response *response =
      is_whole ? MHD_create_response_from_buffer(size, page, MHD_RESPMEM_MUST_COPY) : NULL;
  free(page);
  if (!response)
    return MHD_NO;
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                          "text/plain; version=0.0.4; charset=utf-8");
  MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
  enum MHD_Result result = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return result;
}

static struct addrinfo *resolve(const char *address, struct failure *failure) {
  const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : "";
  bool has_brackets = colon && address[0] == '[' && colon[-1] == ']';
  if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX) {
    failure_set(failure, "--metrics takes HOST:PORT, not \"%s\"", address);
    return NULL;
  }
  char host[NI_MAXHOST];
  snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * has_brackets,
           address + has_brackets);
  struct addrinfo *found = NULL;
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE};
  int error = getaddrinfo(*host ? host : NULL, port, &hints, &found);
  if (error)
    failure_set(failure, "cannot serve metrics on %s: %s", address, gai_strerror(error));
  return error ? NULL : found;
}

static int listen_at(const struct addrinfo *address) {
  int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0)
    return -1;
  if (address->ai_family == AF_INET6)
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
  if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
      bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
    return fd;
  int error = errno;
  close(fd);
  errno = error;
  return -1;
}

/* Returns -1 on failure. The library would not say why it could not listen. */
static int listen_on(const char *address, struct failure *failure) {
  struct addrinfo *found = resolve(address, failure);
  if (!found)
    return -1;
  /* No host means all addresses, and IPv6's wildcard covers IPv4 too. */
  int fd = -1;
  for (const struct addrinfo *each = found; each && address[0] == ':'; each = each->ai_next)
    if (each->ai_family == AF_INET6)
      fd = listen_at(each);
  if (fd < 0 && (fd = listen_at(found)) < 0)
    failure_set(failure, "cannot serve metrics on %s: %s", address, strerror(errno));
  freeaddrinfo(found);
  return fd;
}

static void name_socket(struct metrics *metrics, int fd) {
  struct sockaddr_storage bound = {0};
  socklen_t size = sizeof bound;
  char host[64] = "", port[8] = "";
  getsockname(fd, (struct sockaddr *)&bound, &size);
  getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
              NI_NUMERICHOST | NI_NUMERICSERV);
  snprintf(metrics->address, sizeof metrics->address,
           bound.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

bool metrics_start(struct metrics *metrics, const char *address, struct failure *failure) {
  int fd = listen_on(address, failure);
  if (fd < 0)
    return false;
  name_socket(metrics, fd);
  metrics->daemon = MHD_start_daemon(
      MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, metrics,
      MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
  return metrics->daemon ||
         FAIL(failure, "cannot serve metrics on %s: the HTTP server did not start", address);
}

void metrics_stop(struct metrics *metrics) {
  if (metrics->daemon)
    MHD_stop_daemon(metrics->daemon);
}
