/* Finds the address at which the ranks of a communicator can reach its rank 0. */
#ifndef ASK_MPI_ADDRESS_H
#define ASK_MPI_ADDRESS_H

#include <mpi.h>
#include <stdbool.h>

enum { ADDRESS_SIZE = 64 };

/* Collective, and sends nothing but through MPI. Gives "IP" or "[IPV6]", or "" if there is none. */
void address_choose(MPI_Comm comm, bool is_on_host_of_rank_0, char host[ADDRESS_SIZE]);

#endif
