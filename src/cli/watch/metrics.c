#include "cli/watch/metrics.h"

#include "cli/watch/own_user.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Scrapers must not take the descriptors that tenants need. */
enum { MOST_CONNECTIONS = 16, IDLE_SECONDS = 5 };
enum { SHORTEST_TOKEN = 16, LARGEST_FILE = 1 << 20 };

void metrics_describe(FILE *out, const char *name, const char *help, bool is_counter) {
  fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, is_counter ? "counter" : "gauge");
}

/* ---- Answering ------------------------------------------------------------------------------ */

/* Hashes have one size, so comparing them does not even show the token's. */
static void hash_token(uint8_t *hash, const char *token, size_t size) {
  crypto_generichash(hash, crypto_generichash_BYTES, (const uint8_t *)token, size, NULL, 0);
}

static bool bears_token(const struct metrics *metrics, const char *authorization) {
  static const char scheme[] = "Bearer ";
  if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
    return false;
  const char *token = authorization + strlen(scheme);
  uint8_t hash[sizeof metrics->token_hash];
  hash_token(hash, token, strlen(token));
  return sodium_memcmp(hash, metrics->token_hash, sizeof hash) == 0;
}

static bool is_loopback(const char *numeric_host) {
  struct in_addr four;
  return strcmp(numeric_host, "::1") == 0 || (inet_pton(AF_INET, numeric_host, &four) == 1 &&
                                              ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET);
}

struct host {
  char name[NI_MAXHOST];
};

static struct host host_of(const char *address) {
  struct host host;
  bool has_brackets = address[0] == '[';
  const char *end = has_brackets ? strchr(address, ']') : strrchr(address, ':');
  snprintf(host.name, sizeof host.name, "%.*s",
           end ? (int)(end - address) - has_brackets : NI_MAXHOST - 1, address + has_brackets);
  return host;
}

/* A web page can have its own name resolve to 127.0.0.1, but the browser then sends that name. */
static bool is_addressed_here(const struct metrics *metrics, const char *header) {
  if (!header)
    return true;
  struct host host = host_of(header);
  return is_loopback(host.name) || strcasecmp(host.name, "localhost") == 0 ||
         strcasecmp(host.name, host_of(metrics->settings->metrics).name) == 0;
}

static unsigned say(FILE *out, unsigned status, const char *text) {
  fprintf(out, "%s\n", text);
  return status;
}

/* Returns 0 if the client may read. */
static unsigned refuse_reader(FILE *out, const struct metrics *metrics,
                              struct MHD_Connection *connection) {
  if (metrics->settings->metrics_token_file)
    return bears_token(metrics, MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                                            MHD_HTTP_HEADER_AUTHORIZATION))
               ? 0
               : say(out, MHD_HTTP_UNAUTHORIZED, "the metrics need the bearer token");
  if (settings_are_insecure(metrics->settings))
    return 0;
  int peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  if (!metrics->has_secret && !peer_is_own_user(peer))
    return say(out, MHD_HTTP_FORBIDDEN,
               "without a key, only the command's own user on its host may read the metrics; start "
               "it with --key-file or --insecure");
  if (metrics->shows_data &&
      !is_addressed_here(
          metrics, MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST)))
    return say(out, MHD_HTTP_FORBIDDEN, "the Host header must be localhost, or a loopback address");
  return 0;
}

static unsigned write_page(FILE *out, const struct metrics *metrics,
                           struct MHD_Connection *connection, const char *path,
                           const char *method) {
  bool is_health = strcmp(path, "/healthz") == 0;
  if (!is_health && strcmp(path, "/metrics") != 0)
    return say(out, MHD_HTTP_NOT_FOUND, "only /metrics and /healthz are here");
  if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
    return MHD_HTTP_METHOD_NOT_ALLOWED;
  if (is_health) {
    const char *ailment = metrics->ailment(metrics->user);
    return ailment ? say(out, MHD_HTTP_SERVICE_UNAVAILABLE, ailment) : say(out, MHD_HTTP_OK, "ok");
  }
  unsigned refusal = refuse_reader(out, metrics, connection);
  return refusal                              ? refusal
         : metrics->write(metrics->user, out) ? MHD_HTTP_OK
                                              : MHD_HTTP_INTERNAL_SERVER_ERROR;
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
  unsigned status = write_page(out, metrics, connection, path, method);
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
  if (status == MHD_HTTP_UNAUTHORIZED)
    MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
  enum MHD_Result result = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return result;
}

/* ---- Listening ------------------------------------------------------------------------------ */

static struct addrinfo *resolve(const char *address, struct failure *failure) {
  const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : "";
  if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX) {
    failure_set(failure, "--metrics takes HOST:PORT, not \"%s\"", address);
    return NULL;
  }
  struct host host = host_of(address);
  struct addrinfo *found = NULL;
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE};
  int error = getaddrinfo(*host.name ? host.name : NULL, port, &hints, &found);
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

/* Leaves *text NULL without a path. */
static bool read_text(char **text, const char *path, struct failure *failure) {
  if (!path)
    return true;
  FILE *file = fopen(path, "re");
  bool is_read = file && (*text = calloc(1, LARGEST_FILE + 1)) &&
                 (fread(*text, 1, LARGEST_FILE, file) || !ferror(file));
  if (!is_read)
    failure_set(failure, "cannot read %s: %s", path, strerror(errno));
  if (file)
    fclose(file);
  return is_read;
}

static bool read_token(struct metrics *metrics, const char *path, struct failure *failure) {
  char *text = NULL;
  bool is_read = read_text(&text, path, failure);
  if (is_read && text) {
    const char *token = text + strspn(text, " \t\r\n"), *end = token;
    while (isgraph((unsigned char)*end))
      end++;
    hash_token(metrics->token_hash, token, (size_t)(end - token));
    if (end - token < SHORTEST_TOKEN || end[strspn(end, " \t\r\n")])
      is_read = FAIL(
          failure,
          "%s must hold a token of %d characters or more, with no spaces; `ask keygen` makes one",
          path, SHORTEST_TOKEN);
  }
  free(text);
  return is_read;
}

static bool check_exposure(const struct metrics *metrics, struct failure *failure) {
  const struct settings *settings = metrics->settings;
  if (!metrics->shows_data || is_loopback(host_of(metrics->address).name) ||
      settings_are_insecure(settings) || (settings->metrics_cert && settings->metrics_token_file))
    return true;
  failure_set(
      failure,
      "--metrics %s would show the window's keys and totals beyond loopback; that needs TLS and a "
      "token (--metrics-cert, --metrics-key and --metrics-token-file), or --insecure",
      settings->metrics);
  failure->is_usage = true;
  return false;
}

bool metrics_start(struct metrics *metrics, struct failure *failure) {
  const struct settings *settings = metrics->settings;
  if (!settings->metrics)
    return true;
  if (sodium_init() < 0)
    return FAIL(failure, "libsodium cannot start");
  if (!read_token(metrics, settings->metrics_token_file, failure) ||
      !read_text(&metrics->certificate, settings->metrics_cert, failure) ||
      !read_text(&metrics->key, settings->metrics_key, failure))
    return false;
  int fd = listen_on(settings->metrics, failure);
  if (fd < 0)
    return false;
  name_socket(metrics, fd);
  if (!check_exposure(metrics, failure)) {
    close(fd);
    return false;
  }
  struct MHD_OptionItem tls[] = {
      {metrics->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, metrics->key},
      {MHD_OPTION_HTTPS_MEM_CERT, 0, metrics->certificate},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
      {MHD_OPTION_END, 0, NULL}};
  metrics->daemon = MHD_start_daemon(
      MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | (metrics->key ? MHD_USE_TLS : 0), 0, NULL, NULL,
      answer, metrics, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
      (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
      MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
  return metrics->daemon || FAIL(failure, "cannot serve metrics on %s: %s", settings->metrics,
                                 !metrics->key ? "the HTTP server did not start"
                                 : MHD_is_feature_supported(MHD_FEATURE_TLS) == MHD_YES
                                     ? "--metrics-cert and --metrics-key must be a certificate and "
                                       "its key, in PEM, with no passphrase"
                                     : "libmicrohttpd was built without TLS");
}

void metrics_stop(struct metrics *metrics) {
  if (metrics->daemon)
    MHD_stop_daemon(metrics->daemon);
  free(metrics->certificate);
  free(metrics->key);
}
