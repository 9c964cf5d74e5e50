/* The real softswitch behind a backend that can be as poor as hardware, and can break like it. */
#ifndef ASK_SIM_DEVICE_H
#define ASK_SIM_DEVICE_H

#include "core/group/pool/kernel.h"
#include "core/wire/frame.h"

struct device_config {
  uint32_t cells; /* 0 is the backend `none`. */
  uint32_t channels;
  bool like_tofino; /* Only sums, only the paper's layout, and small pools for 32-bit integers. */
  bool is_on_path;  /* So it cannot read sealed frames. */
  struct user_kernels kernels;
};

struct device {
  struct device_config config;
  void *softswitch;
  uint64_t boot_id;
  size_t leases, pools;
  bool blank;     /* It has lost its registers, and drops frames until their users are gone. */
  bool flips_bit; /* In the next cell that it reads. */
  uint8_t changed[MAX_FRAME_SIZE];
};

extern const ask_backend device_backend;

struct device *device_new(struct device_config config);
void device_free(struct device *device);
void device_lose_registers(struct device *device);

#endif
