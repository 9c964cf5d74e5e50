"""Reductions of NumPy's arrays, and of objects, which mpi4py does with messages."""

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD.Dup()
ramp = np.arange(5000)
total = ramp * sum(range(1, comm.size + 1))

for dtype in (np.int32, np.float64):
    own = (ramp * (comm.rank + 1)).astype(dtype)
    largest, at_root = np.empty_like(own), np.empty_like(own)
    request = comm.Iallreduce(own, largest, MPI.MAX)
    comm.Reduce(own, at_root, root=1)
    MPI.Request.Waitall([request])
    comm.Allreduce(MPI.IN_PLACE, own)
    assert np.array_equal(largest, ramp * comm.size)
    assert np.array_equal(own, total)
    assert comm.rank != 1 or np.array_equal(at_root, total)
assert comm.allreduce([comm.rank]) == list(range(comm.size))
