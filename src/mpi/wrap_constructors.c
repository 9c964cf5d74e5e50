/* The blocking calls that make intra-communicators, in which a group can be opened ahead. */
#include "policy.h"

static int welcome(int code, const MPI_Comm *made) {
  if (code == MPI_SUCCESS)
    policy_welcome(*made);
  return code;
}

ASK_API int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *made) {
  return welcome(PMPI_Comm_dup(comm, made), made);
}

ASK_API int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *made) {
  return welcome(PMPI_Comm_dup_with_info(comm, info, made), made);
}

ASK_API int MPI_Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm *made) {
  return welcome(PMPI_Comm_split(comm, colour, key, made), made);
}

ASK_API int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made) {
  return welcome(PMPI_Comm_split_type(comm, type, key, info, made), made);
}

ASK_API int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *made) {
  return welcome(PMPI_Comm_create(comm, group, made), made);
}

ASK_API int MPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made) {
  return welcome(PMPI_Comm_create_group(comm, group, tag, made), made);
}

ASK_API int MPI_Intercomm_merge(MPI_Comm comm, int is_high, MPI_Comm *made) {
  return welcome(PMPI_Intercomm_merge(comm, is_high, made), made);
}

ASK_API int MPI_Cart_create(MPI_Comm comm, int dimensions, const int sizes[], const int periods[],
                            int reorder, MPI_Comm *made) {
  return welcome(PMPI_Cart_create(comm, dimensions, sizes, periods, reorder, made), made);
}

ASK_API int MPI_Cart_sub(MPI_Comm comm, const int kept[], MPI_Comm *made) {
  return welcome(PMPI_Cart_sub(comm, kept, made), made);
}

ASK_API int MPI_Graph_create(MPI_Comm comm, int nodes, const int index[], const int edges[],
                             int reorder, MPI_Comm *made) {
  return welcome(PMPI_Graph_create(comm, nodes, index, edges, reorder, made), made);
}

ASK_API int MPI_Dist_graph_create(MPI_Comm comm, int count, const int sources[],
                                  const int degrees[], const int targets[], const int weights[],
                                  MPI_Info info, int reorder, MPI_Comm *made) {
  return welcome(
      PMPI_Dist_graph_create(comm, count, sources, degrees, targets, weights, info, reorder, made),
      made);
}

ASK_API int MPI_Dist_graph_create_adjacent(MPI_Comm comm, int in_degree, const int sources[],
                                           const int in_weights[], int out_degree,
                                           const int targets[], const int out_weights[],
                                           MPI_Info info, int reorder, MPI_Comm *made) {
  return welcome(PMPI_Dist_graph_create_adjacent(comm, in_degree, sources, in_weights, out_degree,
                                                 targets, out_weights, info, reorder, made),
                 made);
}
