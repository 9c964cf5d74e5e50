/* Gets the program into the kernel, or says what is missing. */
#include "backends/xdp/xdp.h"
#include "io/system/net.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "xdp_object: .incbin \"" XDP_OBJECT_PATH "\"\n"
        "xdp_object_end:\n"
        ".popsection");
extern const char xdp_object[] __attribute__((visibility("hidden")));
extern const char xdp_object_end[] __attribute__((visibility("hidden")));

static bool has_capability(unsigned capability) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
  syscall(SYS_capget, &header, sets);
  return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

static char verdict[160]; /* Under the printer's lock. */

/* The verifier gives its reason on the line before its last. */
static int keep_verdict(enum libbpf_print_level level, const char *format, va_list values) {
  char *text;
  if (level != LIBBPF_WARN || vasprintf(&text, format, values) < 0)
    return 0;
  const char *end = strstr(text, "\nprocessed "),
             *start = end ? memrchr(text, '\n', (size_t)(end - text)) : NULL;
  if (start)
    snprintf(verdict, sizeof verdict, "%.*s", (int)(end - start - 1), start + 1);
  free(text);
  return 0;
}

static int explain_failure(int error, const ask_backend_config *config) {
  bool is_admin = has_capability(CAP_SYS_ADMIN);
  char missing[64];
  if (snprintf(missing, sizeof missing, "%s%s%s",
               is_admin || has_capability(CAP_BPF) ? "" : " CAP_BPF",
               is_admin || has_capability(CAP_PERFMON) ? "" : " CAP_PERFMON",
               is_admin || has_capability(CAP_NET_ADMIN) ? "" : " CAP_NET_ADMIN"))
    return XDP_REFUSE(config,
                      "it needs root, or these capabilities that the process lacks:%s. With "
                      "ASK_SWITCH, only the switch needs them",
                      missing);
  if (error == ENOSYS)
    return XDP_REFUSE(config, "this kernel has no BPF (CONFIG_BPF_SYSCALL)");
  if (error == EPERM)
    return XDP_REFUSE(config, "BPF is forbidden here, as in a container or a user namespace");
  if (error == ENOMEM || error == E2BIG)
    return XDP_REFUSE(config, "the kernel has no memory for so many cells: %s",
                      error_show(error).text);
  if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_XDP, BPF_FUNC_xdp_load_bytes, NULL) != 1)
    return XDP_REFUSE(config, "it needs Linux 5.18 or later, for bpf_xdp_load_bytes");
  return XDP_REFUSE(config, "the kernel refused the program: %s",
                    *verdict ? verdict : error_show(error).text);
}

static size_t size_of_map(const struct bpf_map *map) {
  return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static struct bpf_map *map_named(const struct xdp_program *program, const char *name) {
  return bpf_object__find_map_by_name(program->object, name);
}

static void *map_in(const struct xdp_program *program, const char *name) {
  const struct bpf_map *map = map_named(program, name);
  void *at = mmap(NULL, size_of_map(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
  return at == MAP_FAILED ? NULL : at;
}

static void map_out(const struct xdp_program *program, const char *name, void *at) {
  if (at)
    munmap(at, size_of_map(map_named(program, name)));
}

static uint64_t size_of_cells(const struct xdp_program *program) {
  return (uint64_t)program->cells * 2 * ROW_SLOTS * PLACE_SIZE;
}

/* The large one holds the default number of cells. Linux 5 has no elements of that size. */
static uint64_t largest_bank(void) {
  enum { SMALL = 4 << 20, LARGE = 64 << 20 };
  int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(uint32_t), SMALL + 8, 1, NULL);
  return map >= 0 && close(map) == 0 ? LARGE : SMALL;
}

static bool size_cells(const struct xdp_program *program, const char *name, uint64_t bank_size) {
  struct bpf_map *map = map_named(program, name);
  return !bpf_map__set_value_size(map, (uint32_t)bank_size) &&
         !bpf_map__set_max_entries(map, (uint32_t)(size_of_cells(program) / bank_size));
}

/* Returns 0 or an errno. */
static int load_object(struct xdp_program *program) {
  LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "ask");
  program->object =
      bpf_object__open_mem(xdp_object, (uintptr_t)xdp_object_end - (uintptr_t)xdp_object, &options);
  uint64_t bank_size = MIN(size_of_cells(program), largest_bank());
  struct xdp_banks banks = {bank_size, (uint64_t)__builtin_ctzll(bank_size / PLACE_SIZE)};
  if (!program->object ||
      bpf_map__set_initial_value(map_named(program, ".rodata.banks"), &banks, sizeof banks) ||
      bpf_map__set_max_entries(map_named(program, "ask_lines"), 2 * program->cells) ||
      !size_cells(program, "ask_keys", bank_size) ||
      !size_cells(program, "ask_values", bank_size) || bpf_object__load(program->object) ||
      !(program->leases = map_in(program, "ask_leases")) ||
      !(program->channels = map_in(program, "ask_channels")) ||
      !(program->windows = map_in(program, "ask_windows")) ||
      !(program->keys = map_in(program, "ask_keys")) ||
      !(program->values = map_in(program, "ask_values")) ||
      !(program->pools = map_in(program, "ask_pools")) ||
      !(program->pool_cells = map_in(program, "ask_pool_cells")) ||
      !(program->lines = map_in(program, "ask_lines")))
    return errno;
  program->fd = bpf_program__fd(bpf_object__next_program(program->object, NULL));
  return 0;
}

static pthread_mutex_t printer_lock = PTHREAD_MUTEX_INITIALIZER;

libbpf_print_fn_t xdp_borrow_printer(libbpf_print_fn_t printer) {
  pthread_mutex_lock(&printer_lock);
  return libbpf_set_print(printer);
}

void xdp_return_printer(libbpf_print_fn_t printer) {
  libbpf_set_print(printer);
  pthread_mutex_unlock(&printer_lock);
}

int xdp_load(struct xdp_program *program, uint32_t cells, const ask_backend_config *config) {
  *program = (struct xdp_program){.cells = cells};
  libbpf_print_fn_t printer = xdp_borrow_printer(keep_verdict);
  *verdict = 0;
  int error = load_object(program), status = error ? explain_failure(error, config) : ASK_OK;
  xdp_return_printer(printer);
  return status;
}

void xdp_unload(struct xdp_program *program) {
  map_out(program, "ask_leases", program->leases);
  map_out(program, "ask_channels", program->channels);
  map_out(program, "ask_windows", program->windows);
  map_out(program, "ask_keys", program->keys);
  map_out(program, "ask_values", program->values);
  map_out(program, "ask_lines", program->lines);
  map_out(program, "ask_pools", program->pools);
  map_out(program, "ask_pool_cells", program->pool_cells);
  bpf_object__close(program->object);
}
