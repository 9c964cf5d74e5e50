/* The incast without libask. Each sender sums all of its own tuples, then sends one for each key
 * over TCP: the key and 32 bits of value. A larger total goes as several tuples. With
 * ASK_COMBINE=0 it sends its tuples as they are. A merger sums for its senders, and sends as they
 * do. */
#include "id_table.h"
#include "racer.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>

enum { VALUE_SIZE = 4, BATCH = 8192, LARGEST_RECORD = 8 + VALUE_SIZE };

typedef struct inflow {
  size_t held;
  uint8_t bytes[BATCH * (4 + VALUE_SIZE)];
} inflow;

static struct sockaddr_in parse_address(const char *text) {
  struct sockaddr_in address = {.sin_family = AF_INET};
  char host[INET_ADDRSTRLEN];
  int port_at = 0;
  if (sscanf(text, "%15[0-9.]:%n", host, &port_at) != 1 || !inet_aton(host, &address.sin_addr))
    errx(2, "%s is not IPV4:PORT", text);
  address.sin_port = htons((uint16_t)parse_number(text + port_at));
  return address;
}

static int connect_to(const char *to) {
  struct sockaddr_in address = parse_address(to);
  int connection = socket(AF_INET, SOCK_STREAM, 0);
  /* BBR, where it is the default, overruns a slow link's queue and takes up to twice as long. */
  if (setsockopt(connection, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")))
    warn("cannot choose cubic");
  if (connect(connection, (struct sockaddr *)&address, sizeof address))
    err(1, "cannot connect to %s", to);
  return connection;
}

static uint8_t bytes[BATCH * LARGEST_RECORD];

static void send_bytes(int connection, const uint8_t *end) {
  if (send(connection, bytes, (size_t)(end - bytes), MSG_MORE) != end - bytes)
    err(1, "cannot send");
}

static void send_table(int connection, id_table table, size_t key_size) {
  for (total *next = table.entries, *end = next + table.count; next < end;) {
    uint8_t *out = bytes;
    for (size_t i = 0; i < BATCH && next < end; i++, out += key_size + VALUE_SIZE) {
      int64_t capped = next->value > INT32_MAX ? INT32_MAX : next->value;
      int32_t part = capped < INT32_MIN ? INT32_MIN : (int32_t)capped;
      memcpy(out, &next->key, sizeof next->key);
      memcpy(out + key_size, &part, VALUE_SIZE);
      next->value -= part;
      next += !next->value;
    }
    send_bytes(connection, out);
  }
}

static void send_as_they_are(int connection, tuples input) {
  for (size_t next = 0; next < input.count;) {
    uint8_t *out = bytes;
    for (size_t i = 0; i < BATCH && next < input.count; i++, next++, out += VALUE_SIZE) {
      out = mempcpy(out, input.keys + next * input.key_size, input.key_size);
      memcpy(out, &input.values[next], VALUE_SIZE);
    }
    send_bytes(connection, out);
  }
}

static void send_sums(const char *to, tuples input) {
  int connection = connect_to(to);
  const char *combines = getenv("ASK_COMBINE");
  if (combines && strcmp(combines, "0") == 0) {
    send_as_they_are(connection, input);
  } else {
    id_table table = id_table_new(ID_TABLE_FIRST_BITS);
    id_table_add(&table, input);
    id_table_compact(&table);
    send_table(connection, table, input.key_size);
  }
  close(connection);
}

static void merge_whole_records(id_table *table, inflow *flow, size_t key_size) {
  static uint8_t keys[BATCH * 8];
  static int64_t values[BATCH];
  size_t record_size = key_size + VALUE_SIZE, count = flow->held / record_size;
  const uint8_t *in = flow->bytes;
  for (size_t i = 0; i < count; i++, in += record_size) {
    int32_t value;
    memcpy(keys + i * key_size, in, 8);
    memcpy(&value, in + key_size, VALUE_SIZE);
    values[i] = value;
  }
  id_table_add(table, (tuples){count, key_size, values, keys});
  flow->held %= record_size;
  memmove(flow->bytes, in, flow->held);
}

static int listen_on(const char *text) {
  struct sockaddr_in address = parse_address(text);
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, SOMAXCONN))
    err(1, "cannot listen on %s", text);
  return listener;
}

static id_table gather(const char *address, size_t key_size, size_t senders) {
  struct pollfd *sockets = allocate_zeros(1 + senders, sizeof *sockets);
  inflow *flows = allocate_zeros(senders, sizeof *flows);
  id_table table = id_table_new(ID_TABLE_FIRST_BITS);
  sockets[0] = (struct pollfd){.fd = listen_on(address), .events = POLLIN};
  say_ready();
  for (size_t joined = 0, finished = 0; finished < senders;) {
    if (poll(sockets, 1 + joined, -1) < 0)
      err(1, "cannot poll");
    if (sockets[0].revents && joined < senders)
      sockets[++joined] = (struct pollfd){accept(sockets[0].fd, NULL, NULL), POLLIN, 0};
    for (size_t i = 0; i < joined; i++) {
      if (!sockets[1 + i].revents)
        continue;
      inflow *flow = &flows[i];
      ssize_t size =
          read(sockets[1 + i].fd, flow->bytes + flow->held, sizeof flow->bytes - flow->held);
      if (size < 0)
        err(1, "cannot receive");
      flow->held += (size_t)size;
      merge_whole_records(&table, flow, key_size);
      if (!size) {
        sockets[1 + i].fd = -1;
        finished++;
      }
    }
  }
  id_table_compact(&table);
  free(flows);
  free(sockets);
  return table;
}

static void receive_sums(const char *address, size_t key_size, size_t senders, const char *result) {
  id_table table = gather(address, key_size, senders);
  say_done();
  write_totals(result, table.entries, table.count);
}

int main(int argc, char **argv) {
  if (argc != 6 || strcmp(argv[1], "merge") != 0)
    return run_racer(argc, argv, send_sums, receive_sums);
  /* merge IPV4:PORT KEY_SIZE SENDERS TO */
  size_t key_size = parse_key_size(argv[3]);
  id_table table = gather(argv[2], key_size, parse_number(argv[4]));
  int connection = connect_to(argv[5]);
  send_table(connection, table, key_size);
  return close(connection);
}
