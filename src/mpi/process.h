/* Where this process runs, and what else it has loaded. */
#ifndef ASK_MPI_PROCESS_H
#define ASK_MPI_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

/* The same for the processes of one running kernel and one network namespace. */
uint64_t process_host(void);
/* Ends the process if it has another MPI than the shim's, whose handles no call could pass on. */
void process_require_one_mpi(void);
bool process_has_fortran_bindings(void);
bool process_has_gpu_driver(void);

#endif
