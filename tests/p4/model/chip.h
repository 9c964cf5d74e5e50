/* A Tofino's registers and program, at the level of UDP payloads. Rows and cells are the
 * softswitch's work. As on the chip, nothing but management frames ever resets a register. */
#ifndef ASK_TESTS_P4_CHIP_H
#define ASK_TESTS_P4_CHIP_H

#include "backends/p4/management.h"
#include "backends/softswitch/pipeline.h"
#include "p4/model/pools.h"

struct window_registers {
  uint32_t max_seq;
  uint64_t seen[WINDOW_SIZE / 64];
  uint32_t bitmaps[WINDOW_SIZE];
};

struct pipe_registers {
  uint64_t tokens[2][1 << TOKEN_INDEX_BITS]; /* Of channels, and of leases. */
  struct window_registers windows[DEVICE_CHANNELS];
  uint32_t epochs[1 << REGION_BITS];
  struct arrays copies[2];
  uint64_t frames, rows, steered_rows; /* Counted where they are handled. */
};

struct chip {
  uint32_t wire_version;
  uint32_t description[DESCRIBE_LEASES + 1];
  struct pipe_registers pipes[MOST_PIPES];
  uint64_t steered, blanks;
  struct pipeline pipeline;
  struct device_pools pools;
};

struct arrival {
  unsigned pipe;
  bool may_control, is_for_device, congested;
};

enum verdict { VERDICT_UNTOUCHED, VERDICT_DROPPED, VERDICT_ONWARD, VERDICT_BACK };

bool chip_init(struct chip *chip);
/* Changes the payload in place. It never grows. */
enum verdict chip_process(struct chip *chip, struct arrival arrival, uint8_t *data, size_t *size);

#endif
