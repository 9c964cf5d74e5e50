#include "process.h"

#include "log.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

uint64_t process_host(void) {
  struct stat network;
  uint64_t hash = stat("/proc/thread-self/ns/net", &network) == 0 ? network.st_ino : 0;
  FILE *boot_id = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (!boot_id)
    return hash;
  for (int byte; (byte = getc(boot_id)) != EOF;)
    hash = hash * UINT64_C(0x100000001b3) + (uint64_t)byte;
  fclose(boot_id);
  return hash;
}

/* Looks in a library and in those that it needs, if it is loaded. */
static void *symbol_in(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle)
    return NULL;
  void *symbol = dlsym(handle, name);
  dlclose(handle);
  return symbol;
}

static const char *library_of(const void *symbol) {
  Dl_info info;
  return dladdr(symbol, &info) ? info.dli_fname : "an unknown library";
}

/* Python's modules are outside the global scope, so each library is asked by itself. */
static void *symbol_other_than(const void *known, const char *name) {
  for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
    void *symbol = symbol_in(library->l_name, name);
    if (symbol && symbol != known)
      return symbol;
  }
  return NULL;
}

void process_require_one_mpi(void) {
  static const char in_every_mpi[] = "PMPI_Comm_rank";
  const char *shim = library_of(in_every_mpi);
  void *ours = symbol_in(shim, in_every_mpi), *other = symbol_other_than(ours, in_every_mpi);
  if (!other)
    return;
  log_line(ASK_LOG_ERROR,
           "%s was built for %s, and this program uses %s: build it with "
           "-DMPI_C_COMPILER set to that MPI's mpicc",
           shim, library_of(ours), library_of(other));
  exit(EXIT_FAILURE);
}

bool process_has_fortran_bindings(void) {
  return symbol_other_than(NULL, "pmpi_wait_") != NULL;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
  (void)size;
  *(uint64_t *)loads = info->dlpi_adds;
  return 1;
}

/* An MPI may load these drivers on any host. Without a device file, they have no GPU. */
static bool has_device(const char *pattern) {
  glob_t found = {0};
  int status = glob(pattern, GLOB_BRACE, NULL, &found);
  globfree(&found);
  return status != GLOB_NOMATCH;
}

/* Looking searches the disk, so it is done again only once another library has been loaded. */
bool process_has_gpu_driver(void) {
  static _Thread_local uint64_t loads_before;
  static _Thread_local bool has_driver;
  uint64_t loads = 0;
  dl_iterate_phdr(count_loads, &loads);
  if (has_driver || loads == loads_before)
    return has_driver;
  loads_before = loads;
  return has_driver =
             symbol_in("libcuda.so.1", "cuInit") ||
             (symbol_in("libhsa-runtime64.so.1", "hsa_init") && has_device("/dev/{kfd,dxg}")) ||
             (symbol_in("libze_loader.so.1", "zeInit") && has_device("/dev/{dri/renderD*,dxg}"));
}
