/* Federated learning. Each worker holds a share of the handwritten digits that ship with
 * scikit-learn (by Alpaydin and Kaynak, from the UCI repository). The switch sums their updates, so
 * the server receives one array however many workers there are.
 *
 *   zcat digits.csv.gz > digits.csv
 *   export ASK_SWITCH=127.0.0.1:7000; ask switch --listen $ASK_SWITCH &
 *   for rank in 1 2 3; do federated $rank 3 digits.csv & done
 *   federated 0 3 digits.csv            # the server, which prints the accuracy
 *
 * With --secure on all, each pair of workers agrees on a key, and one adds the mask that the other
 * subtracts. That hides a worker's update from a switch, server or eavesdropper that follows the
 * protocol, and from other workers while one besides itself keeps its keys. It does not protect
 * against a switch that replaces the public keys, what the sum or the model reveals, a server that
 * sends crafted models, or a worker that sends a false update or drops out. */
#include <ask/allreduce.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PIXELS = 64, CLASSES = 10, WEIGHTS = CLASSES * (PIXELS + 1), MOST_IMAGES = 10000 };
enum { SERVER = 0, ROUNDS = 60, TEST_EVERY = 5, MOST_WORKERS = ASK_MAX_RANKS - 1 };
static const float learning_rate = 0.1F;
/* Updates travel as integers, whose sums wrap, so that masks cancel exactly. */
static const float unit = 0x1p-16F;

static struct image {
  float pixels[PIXELS + 1]; /* The last is 1, for the bias. */
  int digit;
} images[MOST_IMAGES];
static size_t image_count;

static ask_group *group;
static uint32_t rank, workers;
static uint8_t pair_keys[ASK_MAX_RANKS][crypto_kx_SESSIONKEYBYTES];

static void quit(const char *reason) {
  fprintf(stderr, "federated: %s\n", reason);
  ask_group_cancel(group, reason);
  ask_group_close(group);
  exit(1);
}

static void run(ask_call_options call) {
  call.size = sizeof call;
  if (ask_call_run(group, &call) != ASK_OK)
    quit(ask_group_error(group));
}

/* The server keeps every fifth image to test with, and the workers take the others in turn. */
static void read_share(FILE *file) {
  size_t trained = 0;
  char line[1024];
  for (size_t number = 0; fgets(line, sizeof line, file); number++) {
    struct image image = {.pixels[PIXELS] = 1, .digit = -1};
    char *at = line;
    for (int i = 0; i < PIXELS && at; i++) {
      image.pixels[i] = strtof(at, NULL) / 16;
      at = (at = strchr(at, ',')) ? at + 1 : NULL;
    }
    if (!at || sscanf(at, "%d", &image.digit) != 1 || image.digit < 0 || image.digit >= CLASSES ||
        image_count == MOST_IMAGES)
      quit("the file must have up to 10,000 lines of 64 pixels and a digit, with commas between");
    if (rank == (number % TEST_EVERY == 0 ? SERVER : 1 + trained++ % workers))
      images[image_count++] = image;
  }
}

/* Softmax regression. Fills in each digit's probability, and returns the likeliest. */
static int predict(const float *model, const struct image *image, float chances[CLASSES]) {
  int best = 0;
  for (int digit = 0; digit < CLASSES; digit++) {
    chances[digit] = 0;
    for (int i = 0; i <= PIXELS; i++)
      chances[digit] += model[digit * (PIXELS + 1) + i] * image->pixels[i];
    best = chances[digit] > chances[best] ? digit : best;
  }
  float top = chances[best], total = 0;
  for (int digit = 0; digit < CLASSES; digit++)
    total += chances[digit] = expf(chances[digit] - top);
  for (int digit = 0; digit < CLASSES; digit++)
    chances[digit] /= total;
  return best;
}

static void train(const float *model, uint32_t update[WEIGHTS]) {
  float local[WEIGHTS], chances[CLASSES];
  memcpy(local, model, sizeof local);
  for (const struct image *image = images; image < images + image_count; image++) {
    predict(local, image, chances);
    chances[image->digit] -= 1;
    for (int i = 0; i < WEIGHTS; i++)
      local[i] -= learning_rate * chances[i / (PIXELS + 1)] * image->pixels[i % (PIXELS + 1)];
  }
  for (int i = 0; i < WEIGHTS; i++)
    update[i] = (uint32_t)lrintf((local[i] - model[i]) / unit);
}

/* Each pair of workers agrees on a key that neither the switch nor the server can work out. */
static void agree_on_keys(void) {
  static uint8_t public_keys[ASK_MAX_RANKS][crypto_kx_PUBLICKEYBYTES];
  uint8_t secret[crypto_kx_SECRETKEYBYTES], *own = public_keys[rank];
  if (sodium_init() < 0 || workers < 2)
    quit("--secure needs libsodium, and at least two workers");
  crypto_kx_keypair(own, secret);
  run((ask_call_options){.collective = ASK_ALLGATHER,
                         .type = ASK_TYPE_U8,
                         .count = sizeof *public_keys,
                         .in = own,
                         .out = public_keys});
  for (uint32_t other = 1; other <= workers; other++) {
    uint8_t unused[crypto_kx_SESSIONKEYBYTES], *key = pair_keys[other];
    if (rank < other ? crypto_kx_client_session_keys(key, unused, own, secret, public_keys[other])
                     : crypto_kx_server_session_keys(unused, key, own, secret, public_keys[other]))
      quit("a worker's public key is not valid");
  }
}

/* One of each pair adds what the other subtracts. */
static void mask(uint32_t update[WEIGHTS], uint64_t round) {
  for (uint32_t other = 1; other <= workers; other++) {
    uint32_t noise[WEIGHTS];
    crypto_stream_chacha20((uint8_t *)noise, sizeof noise, (uint8_t *)&round, pair_keys[other]);
    for (int i = 0; other != rank && i < WEIGHTS; i++)
      update[i] += rank < other ? noise[i] : -noise[i];
  }
}

static void report(const float *model, const uint32_t *update) {
  double right = 0, size = 0;
  for (size_t i = 0; i < image_count; i++)
    right += predict(model, &images[i], (float[CLASSES]){0}) == images[i].digit;
  for (int i = 0; i < WEIGHTS; i++)
    size += fabs((double)(int32_t)update[i] * unit) / WEIGHTS;
  if (rank == SERVER)
    printf("accuracy %.2f%% on %zu test images\n", 100 * right / (double)image_count, image_count);
  else
    printf("the switch saw a last update of mean size %g\n", size);
}

int main(int count, char **arguments) {
  bool is_secure = count == 5 && strcmp(arguments[4], "--secure") == 0;
  if (count != 4 + is_secure || sscanf(arguments[1], "%u", &rank) != 1 ||
      sscanf(arguments[2], "%u", &workers) != 1 || workers < 1 || workers > MOST_WORKERS)
    quit("usage: federated RANK WORKERS DIGITS.csv [--secure], where the server is rank 0");
  ask_group_options options = {sizeof options, .name = "digits", .rank = rank,
                               .ranks = workers + 1};
  if (ask_group_open(&group, &options) != ASK_OK)
    quit(ask_group_error(group));
  FILE *file = fopen(arguments[3], "r");
  if (!file)
    quit("cannot open the file of digits");
  read_share(file);
  fclose(file);
  if (is_secure)
    agree_on_keys();

  float model[WEIGHTS] = {0};
  uint32_t update[WEIGHTS] = {0};
  int32_t sum[WEIGHTS] = {0};
  for (uint64_t round = 0; round < ROUNDS; round++) {
    run((ask_call_options){.collective = ASK_BROADCAST,
                           .type = ASK_TYPE_F32,
                           .count = WEIGHTS,
                           .in = model,
                           .out = model});
    if (rank != SERVER)
      train(model, update);
    if (rank != SERVER && is_secure)
      mask(update, round);
    run((ask_call_options){.collective = ASK_REDUCE_TO_ROOT,
                           .type = ASK_TYPE_I32,
                           .count = WEIGHTS,
                           .in = update,
                           .out = sum,
                           .wrap = is_secure}); /* The masks cancel modulo 2^32. */
    for (int i = 0; i < WEIGHTS; i++)
      model[i] += (float)sum[i] * unit / (float)workers;
  }
  report(model, update);
  ask_group_close(group);
  return 0;
}
