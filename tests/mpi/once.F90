! The scenario "once" in Fortran. With REQUEST, it also waits for a second sum.
program once
  use BINDING
  implicit none
  integer :: rank, ranks, error
  integer(8), asynchronous :: total
#ifdef REQUEST
  REQUEST :: pending
#endif

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  total = 2**rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD, error)
  if (total /= 2**ranks - 1) error stop "the first sum is wrong"
#ifdef REQUEST
  call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD, pending, error)
  call MPI_Wait(pending, MPI_STATUS_IGNORE, error)
  if (total /= ranks * (2**ranks - 1)) error stop "the second sum is wrong"
#endif
  call MPI_Finalize(error)
end program
