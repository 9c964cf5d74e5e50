#include "backends/p4/description.h"

#include <stdio.h>

struct text {
  char text[64];
};

static struct text number_show(uint32_t number) {
  struct text shown;
  snprintf(shown.text, sizeof shown.text, "%u", number);
  return shown;
}

static struct text layout_show(uint32_t layout) {
  struct text shown;
  snprintf(shown.text, sizeof shown.text, "%u/%u/%u with %u-bit cells", layout >> 24,
           layout >> 16 & 0xFF, layout >> 8 & 0xFF, layout & 0xFF);
  return shown;
}

static const char *target_name(uint32_t target) {
  static const char *const names[] = {
      [TARGET_BMV2] = "BMv2", [TARGET_TOFINO1] = "Tofino 1", [TARGET_TOFINO2] = "Tofino 2"};
  return target && target < COUNT_OF(names) ? names[target] : "unknown";
}

uint32_t description_check(const struct management *answer, const struct p4_target *target,
                           const char *device, struct failure *failure) {
  bool of_groups = description_is_of_groups(answer);
  const struct {
    const char *name;
    uint32_t found, needed;
    struct text (*show)(uint32_t);
  } facts[] = {
      {"wire version", answer->wire_version, WIRE_VERSION, number_show},
      {"program version", management_value(answer, DESCRIBE_VERSION), PROGRAM_VERSION, number_show},
      {"layout", management_value(answer, DESCRIBE_LAYOUT),
       of_groups ? POOLS_LAYOUT : DEVICE_LAYOUT, layout_show},
      {"cell count", management_value(answer, DESCRIBE_CELLS),
       of_groups ? POOL_CELLS : DEVICE_CELLS, number_show},
      {"channel count", management_value(answer, DESCRIBE_CHANNELS),
       of_groups ? DEVICE_POOLS : DEVICE_CHANNELS, number_show},
      {"lease count", management_value(answer, DESCRIBE_LEASES), of_groups ? 0 : DEVICE_LEASES,
       number_show},
  };
  for (size_t i = 0; i < COUNT_OF(facts); i++)
    if (facts[i].found != facts[i].needed)
      fail(failure, ASK_ERROR_BACKEND, "the device at %s has %s %s, and this libask needs %s",
           device, facts[i].name, facts[i].show(facts[i].found).text,
           facts[i].show(facts[i].needed).text);

  uint32_t kind = management_value(answer, DESCRIBE_TARGET);
  uint32_t pipes = management_value(answer, DESCRIBE_PIPES);
  if (kind >= 32 || !(target->targets >> kind & 1))
    fail(failure, ASK_ERROR_BACKEND, "the device at %s has target %s, and this backend needs %s",
         device, target_name(kind), target->name);
  if (!pipes || pipes > target->most_pipes)
    fail(failure, ASK_ERROR_BACKEND,
         "the device at %s is set up with %u pipes, and %s has at least 1 and at most %u", device,
         pipes, target->name, target->most_pipes);
  if (!management_value(answer, DESCRIBE_MAY_CONTROL))
    fail(failure, ASK_ERROR_BACKEND,
         "this host is not on the controller's port of the device at %s: run `ask switch` on the "
         "host that is, and set ASK_SWITCH here",
         device);
  return failure->status ? 0 : pipes;
}
