/* Logs are written and rotated at random, while a follower reads a little, stalls and restarts. */
#include "cli/input/input.h"
#include "cli/input/siblings.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum { NAMES = 2, STEPS = 120, MOST_LINES = 1 << 16 };
static const char *const paths[NAMES] = {"a.csv", "b.csv"};

struct writer {
  int fd;
  unsigned line; /* In its file. */
  char unwritten[64];
  unsigned rotations;
  bool copies, compresses, delays, dates;
  bool is_in_old_file;
};

struct world {
  unsigned seed, dice;
  bool follows;
  struct writer writers[NAMES];
  unsigned written, line_of[MOST_LINES];
  uint8_t counted[MOST_LINES], committed[MOST_LINES];
  struct position position, stored;

  struct dialect dialect;
  struct bad_records bad_records;
  struct findings findings;
  struct reading reading;
  struct tools tools;
  struct input *input;
};

static unsigned draw(struct world *world, unsigned bound) {
  return (unsigned)rand_r(&world->dice) % bound;
}

static void put(const struct writer *writer, const char *text, size_t size) {
  cr_assert(write(writer->fd, text, size) == (ssize_t)size);
}

static void end_line(struct writer *writer) {
  put(writer, writer->unwritten, strlen(writer->unwritten));
  writer->unwritten[0] = '\0';
}

static void start_file(struct writer *writer, const char *path) {
  if (writer->fd)
    close(writer->fd);
  writer->fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  writer->line = 0;
  writer->is_in_old_file = false;
}

static void write_lines(struct world *world, struct writer *writer) {
  end_line(writer);
  if (!writer->line++)
    put(writer, "key,value\n", 10);
  else
    writer->line--;
  for (unsigned left = draw(world, 4) ? draw(world, 4) : draw(world, 300); left; left--) {
    char text[64];
    size_t size = (size_t)snprintf(text, sizeof text, "some-key,%u\n", world->written);
    size_t now = left == 1 && world->follows && draw(world, 2) ? size / 2 : size;
    world->line_of[world->written++] = ++writer->line;
    put(writer, text, now);
    snprintf(writer->unwritten, sizeof writer->unwritten, "%s", text + now);
  }
}

static void copy(const char *from, const char *to, const char *mode) {
  static char bytes[1 << 20];
  int fd = open(from, O_RDONLY);
  ssize_t size = read(fd, bytes, sizeof bytes);
  gzFile out = gzopen(to, mode);
  cr_assert(size >= 0 && gzwrite(out, bytes, (unsigned)size) == size && gzclose(out) == Z_OK);
  close(fd);
}

struct name {
  char text[32];
};

/* Of the file that is `age` rotations old. */
static struct name rotated(const struct writer *writer, const char *path, unsigned age, bool gz) {
  struct name name;
  snprintf(name.text, sizeof name.text, writer->dates ? "%s-2027%04u%s" : "%s.%u%s", path,
           writer->dates ? writer->rotations - age : age, gz ? ".gz" : "");
  return name;
}

/* A copy that is still under way must not have the very time of the one before it. */
static void wait_for_next_tick(void) {
  struct timespec start, now = {0};
  clock_gettime(CLOCK_REALTIME, &start);
  while (now.tv_sec * 1000000000 + now.tv_nsec <= start.tv_sec * 1000000000 + start.tv_nsec) {
    usleep(500);
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
  }
}

static void maybe_read(struct world *world);

static void compress_file(struct world *world, const struct writer *writer, const char *path,
                          unsigned age) {
  struct name from = rotated(writer, path, age, false), to = rotated(writer, path, age, true);
  struct stat status;
  if (stat(from.text, &status) != 0)
    return;
  copy(from.text, to.text, "wb");
  maybe_read(world);
  utimensat(AT_FDCWD, to.text, (struct timespec[]){status.st_atim, status.st_mtim}, 0);
  unlink(from.text);
}

/* In logrotate's steps, between which the follower may look. */
static void rotate(struct world *world, struct writer *writer, const char *path) {
  end_line(writer);
  if (writer->is_in_old_file)
    start_file(writer, path);
  if (writer->compresses && writer->delays)
    compress_file(world, writer, path, 1);
  for (unsigned age = writer->rotations; age && !writer->dates; age--)
    for (int gz = 0; gz <= 1; gz++)
      (void)rename(rotated(writer, path, age, gz).text, rotated(writer, path, age + 1, gz).text);
  writer->rotations++;
  maybe_read(world);
  if (writer->copies) {
    wait_for_next_tick();
    copy(path, rotated(writer, path, 1, false).text, "wT");
    maybe_read(world);
    cr_assert(truncate(path, 0) == 0);
    writer->line = 0;
  } else {
    cr_assert(rename(path, rotated(writer, path, 1, false).text) == 0);
    if (world->follows)
      maybe_read(world);
    close(open(path, O_WRONLY | O_CREAT, 0600));
    writer->is_in_old_file = true;
    if (!writer->delays || draw(world, 2))
      start_file(writer, path);
  }
  maybe_read(world);
  if (writer->compresses && !writer->delays)
    compress_file(world, writer, path, 1);
}

static void restart(struct world *world) {
  struct failure failure;
  if (world->input)
    world->input->close(world->input);
  memcpy(world->counted, world->committed, world->written);
  world->position = world->stored;
  world->input = trails_open(
      &(struct input_options){paths, NAMES, &world->reading, world->follows, &world->position},
      &failure);
  cr_assert(world->input, "seed %u: %s", world->seed, failure.text);
}

static void count(struct world *world, const struct chunk *chunk) {
  const char *at = (const char *)chunk->data, *end = at + chunk->size;
  for (uint64_t line = chunk->line; at < end; line++) {
    char *after;
    cr_assert(strncmp(at, "some-key,", 9) == 0, "seed %u", world->seed);
    unsigned long number = strtoul(at + 9, &after, 10);
    cr_assert(*after == '\n' && number < world->written, "seed %u", world->seed);
    cr_assert(!world->counted[number]++, "seed %u: %lu came twice", world->seed, number);
    cr_assert(world->line_of[number] == line, "seed %u: a wrong line", world->seed);
    at = after + 1;
  }
}

static enum read_result read_some(struct world *world, unsigned most, bool commits) {
  struct input *input = world->input;
  struct failure failure;
  struct chunk chunk;
  enum read_result result = READ_CHUNK;
  cr_assert(input->look(input, &world->tools, &failure));
  for (; most && (result = input->next(input, &world->tools, &chunk, &failure)) == READ_CHUNK;
       most--)
    count(world, &chunk);
  cr_assert(result != READ_FAILED, "seed %u: %s", world->seed, failure.text);
  ask_progress progress = {0};
  cr_assert(input->report(input, &progress, &failure));
  cr_assert(world->reading.gaps == 0, "seed %u: a gap", world->seed);
  if (commits) {
    world->stored = world->position;
    memcpy(world->committed, world->counted, world->written);
  }
  return result;
}

static void maybe_read(struct world *world) {
  /* Some followers are away for many rotations. */
  if (draw(world, 2 + world->seed % 5 * world->seed % 7 * 3))
    return;
  if (!world->follows || !draw(world, 3))
    restart(world);
  read_some(world, draw(world, 8), draw(world, 2));
}

static void run(struct world *world) {
  for (size_t i = 0; i < NAMES; i++) {
    world->writers[i] = (struct writer){.copies = draw(world, 2), .compresses = draw(world, 2)};
    world->writers[i].delays = draw(world, 2);
    world->writers[i].dates = draw(world, 2);
    start_file(&world->writers[i], paths[i]);
  }
  restart(world);
  read_some(world, 1, true);
  for (unsigned step = 0; step < STEPS; step++) {
    size_t i = draw(world, NAMES);
    if (draw(world, 6))
      write_lines(world, &world->writers[i]);
    else
      rotate(world, &world->writers[i], paths[i]);
    maybe_read(world);
  }
  for (size_t i = 0; i < NAMES; i++) {
    end_line(&world->writers[i]);
    close(world->writers[i].fd);
  }
  if (!world->follows)
    restart(world);
  while (read_some(world, UINT_MAX, true) == READ_CUT) {
  }
  for (unsigned i = 0; i < world->written; i++)
    cr_assert(world->counted[i] == 1, "seed %u: %u never came", world->seed, i);
  cr_assert(bad_records_count(&world->bad_records) == 0, "seed %u", world->seed);
  world->input->close(world->input);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *at) {
  (void)status, (void)kind, (void)at;
  return remove(path);
}

Test(trails, every_line_comes_once_with_its_number) {
  static struct world world;
  static struct row row;
  static uint8_t buffer[READER_BUFFER_SIZE];
  const char *wanted = getenv("TRAILS_SEEDS");
  unsigned seeds = wanted ? (unsigned)strtoul(wanted, NULL, 10) : 60;
  row_init(&row);

  for (unsigned seed = 0; seed < seeds; seed++) {
    char folder[] = "/tmp/ask-trails-XXXXXX";
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    cr_assert(freopen("warnings", "w", stderr));
    world = (struct world){seed, seed, .follows = seed % 4 != 0};
    world.dialect = (struct dialect){.header = true, .bad_records = &world.bad_records};
    world.reading = (struct reading){&world.dialect, &scanner_portable, &world.findings,
                                     .pipes_fd = -1, .scratch_row = &row};
    world.tools =
        (struct tools){parser_open(&world.dialect, &scanner_portable, NULL, NULL), buffer};
    run(&world);
    parser_close(world.tools.parser);
    headings_free(&world.findings.headings);
    nftw(folder, remove_entry, 4, FTW_DEPTH);
  }
  row_free(&row);
}

Test(trails, only_numbers_and_dates_make_a_rotated_name) {
  const char *rotated[] = {"web.log.1", "web.log.12.gz",         "web.log-20270115.zst",
                           "web.1.log", "web-2027-01-15.log.gz", "web.log.2027-01-15T08:00"};
  const char *others[] = {"web.log.bak", "web.log.gz", "web-2.log", "web2.log", "web.log1", "web"};
  for (size_t i = 0; i < sizeof rotated / sizeof *rotated; i++)
    cr_expect(kinship_of(rotated[i], "web.log") == KIN_ROTATED, "%s", rotated[i]);
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    cr_expect(kinship_of(others[i], "web.log") < KIN_ROTATED, "%s", others[i]);
}

/* Receivers have stored these bytes, so they must mean this for ever. */
Test(position, version_1_is_read_and_written) {
  static struct mark marks[MOST_MARKS];
  struct position stored = {25, {1,    2, 5, 1,  0, 0, 2, 0xAC, 2, 7, 0, 0, 0,
                                 0x80, 1, 9, 99, 3, 0, 0, 0,    4, 0, 0, 0}},
                  written = {0};
  struct failure failure;
  size_t count;
  cr_assert(position_read_marks(&stored, marks, &count, &failure) && count == 1);
  const struct place *place = &marks->place;
  cr_assert(marks->state == MARK_CURRENT && marks->name == 0x02000001 && marks->since == 300 &&
            marks->inode == 7 && place->offset == 128 && place->line == 9 &&
            place->head_size == 99 && place->head_hash == 3 && place->tail_hash == 4);
  cr_assert(position_add_mark(&written, marks) && written.size == stored.size);
  cr_assert_arr_eq(written.bytes, stored.bytes, stored.size);
  for (stored.size = 3; stored.size < written.size; stored.size++)
    cr_assert(!position_read_marks(&stored, marks, &count, &failure));
  written.bytes[0] = 2;
  cr_assert(!position_read_marks(&written, marks, &count, &failure));

  struct batch_position batch;
  stored = (struct position){9, {1, 1, 0x80, 1, 5, 2, 4, 1, 3}};
  cr_assert(position_read_batch(&stored, &batch, &failure));
  cr_assert(batch.offset == 128 && batch.hash == 5 && batch.parsed.cells.marks == 2 &&
            batch.parsed.cells.stray_texts == 4 && batch.parsed.has_json_field[3]);
  position_of_batch(&written, &batch);
  cr_assert(written.size == stored.size && !memcmp(written.bytes, stored.bytes, stored.size));
  /* XXH3's published hash of no bytes is 0x2D06800538D394C2. */
  cr_assert(position_hash("", 0) == 0x38D394C2 && position_hash("\r", 1) == position_hash("\n", 1));
}
