#include "cli/input/source.h"

#include "cli/records/rows.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { PIPE_SIZE = 1 << 20, QUIET_S = 2 };

#define MAGIC(bytes) bytes, sizeof(bytes) - 1

/* Read as text, these would give keys of rubbish and no error. */
static const struct {
  const char *magic;
  size_t size;
  bool is_text;
  const char *advice;
} foreign_files[] = {
    {MAGIC("\x1F\x8B\x08"), false,
     "compressed with gzip; end its name in .gz, or pipe it in through zcat"},
    {MAGIC("\x28\xB5\x2F\xFD"), false,
     "compressed with zstd; end its name in .zst, or pipe it in through zstdcat"},
    {MAGIC("\xFD\x37zXZ\0"), false, "compressed with xz; pipe it in through xzcat"},
    {MAGIC("\x04\x22\x4D\x18"), false, "compressed with lz4; pipe it in through lz4cat"},
    {MAGIC("PK\x03\x04"), false, "a compressed zip archive or workbook; unzip it, or save as CSV"},
    {MAGIC("\xD0\xCF\x11\xE0"), false, "an Excel workbook; save it as CSV"},
    {MAGIC("PAR1\x15"), false, "Parquet; export it as CSV, or use libask.aggregate in Python"},
    {MAGIC("\xFF\xFE\0\0"), true, "UTF-32; give --encoding UTF-32"},
    {MAGIC("\0\0\xFE\xFF"), true, "UTF-32; give --encoding UTF-32"},
    {MAGIC("\xFF\xFE"), true, "UTF-16; give --encoding UTF-16"},
    {MAGIC("\xFE\xFF"), true, "UTF-16; give --encoding UTF-16"},
};

static bool is_wide_ascii(const uint8_t *head, size_t size, size_t first_zero) {
  enum { ENOUGH = 8 };
  for (size_t i = 0; i < ENOUGH; i++)
    if (i == size || (head[i] == 0) != (i % 2 == first_zero))
      return false;
  return true;
}

static const char *advice_on_head(const uint8_t *head, size_t size, const char *encoding) {
  bool has_encoding = encoding != NULL;
  if (has_encoding && strncasecmp(encoding, "UTF", 3) != 0 && size >= MARK_SIZE &&
      field_find_mark((struct field){head, MARK_SIZE}) == 0)
    return "UTF-8, by its byte-order mark; drop --encoding";
  for (size_t i = 0; i < sizeof foreign_files / sizeof *foreign_files; i++)
    if (size >= foreign_files[i].size && !(foreign_files[i].is_text && has_encoding) &&
        memcmp(head, foreign_files[i].magic, foreign_files[i].size) == 0)
      return foreign_files[i].advice;
  if (size >= 10 && memcmp(head, "BZh", 3) == 0 && memcmp(head + 4, "1AY&SY", 6) == 0)
    return "compressed with bzip2; pipe it in through bzcat";
  if (!has_encoding && is_wide_ascii(head, size, 1))
    return "UTF-16, by its zero bytes; give --encoding UTF-16LE";
  if (!has_encoding && is_wide_ascii(head, size, 0))
    return "UTF-16, by its zero bytes; give --encoding UTF-16BE";
  return NULL;
}

bool is_standard_input(const char *path) {
  return strcmp(path, "-") == 0;
}

const char *source_name(const char *path) {
  return is_standard_input(path) ? "(standard input)" : path;
}

static bool refuse_file(const char *path, int error, struct failure *failure) {
  return FAIL(failure, "cannot read %s: %s", source_name(path), strerror(error));
}

bool source_check(const char *path, int64_t *total, struct failure *failure) {
  struct stat status;
  if (is_standard_input(path) ? fstat(STDIN_FILENO, &status) != 0
                              : stat(path, &status) != 0 || eaccess(path, R_OK) != 0)
    return refuse_file(path, errno, failure);
  if (S_ISDIR(status.st_mode))
    return refuse_file(path, EISDIR, failure);
  *total = S_ISREG(status.st_mode) && *total >= 0 ? *total + status.st_size : -1;
  return true;
}

static byte_reader read_file;

bool source_open(struct source *source, const char *path, const char *encoding,
                 struct failure *failure) {
  *source = (struct source){.encoding = encoding};
  if (encoding && (source->converter = iconv_open("UTF-8", encoding)) == (iconv_t)-1)
    return FAIL(failure, "unknown encoding \"%s\"; `iconv --list` names them all", encoding);
  /* Without O_NONBLOCK, opening a named pipe would wait for its writer. */
  source->fd = is_standard_input(path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                       : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (source->fd < 0 || fstat(source->fd, &source->status) != 0) {
    int error = errno;
    source_close(source);
    return refuse_file(path, error, failure);
  }
  enum compression compression = compression_by_name(path);
  if (compression && !(source->decoder = decoder_open(compression, read_file, source))) {
    source_close(source);
    return refuse_file(path, ENOMEM, failure);
  }
  /* Both are hints, and may be refused. */
  if (S_ISFIFO(source->status.st_mode))
    fcntl(source->fd, F_SETPIPE_SZ, PIPE_SIZE);
  else
    posix_fadvise(source->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
  return true;
}

void source_close(struct source *source) {
  if (source->fd >= 0)
    close(source->fd);
  decoder_close(source->decoder);
  if (source->encoding)
    iconv_close(source->converter);
}

void keep_tail(uint8_t *tail, size_t *size, size_t capacity, const uint8_t *bytes, size_t count) {
  size_t added = MIN(count, capacity), kept = MIN(*size, capacity - added);
  memmove(tail, tail + *size - kept, kept);
  memcpy(tail + kept, bytes + count - added, added);
  *size = kept + added;
}

static bool still_has(const struct source *source, const uint8_t *bytes, size_t size, off_t at) {
  uint8_t found[sizeof source->head + sizeof source->tail];
  return pread(source->fd, found, size, at) == (ssize_t)size && memcmp(found, bytes, size) == 0;
}

static bool still_has_ends(const struct source *source, size_t read_since) {
  off_t at = lseek(source->fd, 0, SEEK_CUR);
  return still_has(source, source->tail, source->tail_size,
                   at - (off_t)(read_since + source->tail_size)) &&
         (source->decoder ||
          still_has(source, source->head, source->head_size, at - (off_t)source->bytes_read));
}

/* Comes after each read. A file that was cut may have grown again since the last one. */
static bool check_intact(struct source *source, size_t read_since, struct failure *failure) {
  struct stat before = source->status, *now = &source->status;
  if (fstat(source->fd, now) != 0)
    return FAIL(failure, "cannot read: %s", strerror(errno));
  /* One long write changes the time only at its start, and may overtake the reader later. */
  source->was_written |= source->is_endless || now->st_size != before.st_size ||
                         memcmp(&now->st_ctim, &before.st_ctim, sizeof now->st_ctim) != 0;
  source->was_cut |=
      now->st_size < before.st_size || (source->was_written && !still_has_ends(source, read_since));
  if (now->st_size < before.st_size)
    return FAIL(failure, "the file shrank from %jd to %jd bytes while it was read",
                (intmax_t)before.st_size, (intmax_t)now->st_size);
  return !source->was_cut || FAIL(failure, "the file was rewritten while it was read");
}

bool source_look(struct source *source, struct failure *failure) {
  bool is_intact = check_intact(source, 0, failure);
  source->size_at_look = (uint64_t)source->status.st_size;
  return is_intact;
}

/* The kernel grants a lease only while nobody has the file open for writing. Returns EAGAIN if
 * somebody has, and another error for another user's file. Network file systems refuse at will. */
static int try_lease(int fd) {
  struct statfs system;
  if (fstatfs(fd, &system) != 0 || system.f_type == NFS_SUPER_MAGIC ||
      system.f_type == CIFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC)
    return ENOTSUP;
  signal(SIGIO, SIG_IGN); /* It comes when somebody waits for the lease. */
  return fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0 ? 0 : errno;
}

bool source_is_being_written(const struct source *source) {
  if (source->decoder)
    return false;
  int error = try_lease(source->fd);
  if (error && error != EAGAIN && time(NULL) <= source->status.st_mtime + QUIET_S)
    sleep(QUIET_S);
  struct stat now;
  return error == EAGAIN ||
         (fstat(source->fd, &now) == 0 && now.st_size > lseek(source->fd, 0, SEEK_CUR));
}

bool source_jump(struct source *source, uint64_t distance) {
  if (source->decoder || source->encoding || lseek(source->fd, (off_t)distance, SEEK_CUR) < 0)
    return false;
  source->bytes_read += distance;
  source->tail_size = 0;
  return true;
}

static bool is_ready(const struct source *source) {
  if (S_ISREG(source->status.st_mode))
    return !source->is_endless || source->bytes_read < source->size_at_look;
  return poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1,
              source->never_waits ? 0 : -1) > 0;
}

static bool read_file(void *user, void *buffer, size_t capacity, size_t *size,
                      struct failure *failure) {
  struct source *source = user;
  ssize_t got = -1;
  *size = 0;
  while (got < 0) {
    bool has_input = is_ready(source);
    if ((source->is_dry = !has_input && source->never_waits))
      return false;
    if (has_input && (got = read(source->fd, buffer, capacity)) < 0 && errno != EINTR &&
        errno != EAGAIN)
      return FAIL(failure, "cannot read: %s", strerror(errno));
  }
  *size = (size_t)got;
  source->bytes_read += *size;
  if (!S_ISREG(source->status.st_mode))
    return true;
  if (!check_intact(source, *size, failure))
    return false;
  keep_tail(source->tail, &source->tail_size, sizeof source->tail, buffer, *size);
  source->is_dry = source->is_endless && !got;
  return !source->is_dry;
}

static bool read_raw(struct source *source, void *buffer, size_t capacity, size_t *size,
                     struct failure *failure) {
  if (source->decoder && !source->is_binary
          ? !decoder_read(source->decoder, buffer, capacity, size, failure)
          : !read_file(source, buffer, capacity, size, failure))
    return false;
  size_t more = MIN(*size, sizeof source->head - source->head_size);
  if (source->is_binary || !more)
    return true;
  memcpy(source->head + source->head_size, buffer, more);
  source->head_size += more;
  const char *advice = advice_on_head(source->head, source->head_size, source->encoding);
  return !advice || FAIL(failure, "the file is %s", advice);
}

static bool read_converted(struct source *source, char *buffer, size_t capacity, size_t *size,
                           struct failure *failure) {
  for (bool at_end = false;;) {
    char *in = source->raw + source->raw_from, *out = buffer;
    size_t in_left = source->raw_to - source->raw_from, out_left = capacity;
    /* At the end, a converter may still hold a character that an accent could have followed. */
    size_t result = iconv(source->converter, at_end ? NULL : &in, &in_left, &out, &out_left);
    source->raw_from = source->raw_to - in_left;
    /* What precedes a bad byte goes out first, so that the error gets the right line. */
    *size = capacity - out_left;
    if (*size || (at_end && !in_left))
      return true;
    if (at_end || (result == (size_t)-1 && errno != EINVAL))
      return FAIL(failure, "the text is not valid %s; check --encoding", source->encoding);

    memmove(source->raw, in, in_left);
    source->raw_from = 0;
    source->raw_to = in_left;
    size_t got;
    if (!read_raw(source, source->raw + in_left, sizeof source->raw - in_left, &got, failure))
      return false;
    source->raw_to += got;
    at_end = got == 0;
  }
}

bool source_read(struct source *source, uint8_t *buffer, size_t capacity, size_t *size,
                 struct failure *failure) {
  source->is_dry = false;
  return source->encoding ? read_converted(source, (char *)buffer, capacity, size, failure)
                          : read_raw(source, buffer, capacity, size, failure);
}
