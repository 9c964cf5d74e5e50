"""The structs of the headers."""

import ctypes
from ctypes import (
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)


class Sized(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


def _fields(*runs: tuple[type, str]) -> list[tuple[str, type]]:
    return [("size", c_size_t), *((name, kind) for kind, names in runs for name in names.split())]


class ContextOptions(Sized):
    _fields_ = _fields(
        (c_char_p, "backend key_file secret"),
        (c_size_t, "secret_size"),
        (c_char_p, "io simd"),
        (c_void_p, "log log_user"),
        (c_int, "log_level"),
        (c_bool, "insecure no_thread"),
        (c_uint8 * 2, "reserved"),
        (c_char_p, "device kernels"),
    )


class TaskOptions(Sized):
    _fields_ = _fields(
        (c_void_p, "context"),
        (c_char_p, "name run listen to"),
        (c_int, "role op value_type"),
        (c_uint32, "columns decimals senders rank"),
        (c_bool, "has_rank nonblocking open_in_background defer_verdict"),
        (c_uint32, "partition partitions"),
        (c_uint64, "timeout_ms join_timeout_ms deadline_ms memory_limit"),
        (c_char_p, "switch_address layout"),
        (c_uint32, "cells"),
        (c_int, "combine"),
        (c_uint64, "combiner_memory"),
        (c_void_p, "column_ops"),
        (c_uint64, "replay_memory"),
        (c_uint32, "threads reserved"),
        (c_char_p, "via spill_dir keys aggregates"),
        (c_uint64, "window_ms lateness_ms"),
        (c_char_p, "id state_dir window_file"),
    )


class ColumnInfo(Sized):
    _fields_ = _fields((c_char_p, "name function source"))


class TaskInfo(Sized):
    _fields_ = _fields(
        (c_char_p, "address"),
        (c_int, "op"),
        (c_uint32, "rank senders partitions"),
        (c_uint64, "memory_limit window_ms lateness_ms"),
    )


class Stats(Sized):
    _fields_ = _fields(
        (c_char_p, "backend"),
        (c_uint64, "tuples_in tuples_sent tuples_bypassed tuples_forwarded cells_drained"),
        (c_uint64, "drain_bytes swaps cells keys memory senders_joined senders_finished"),
        (c_uint64, "rows_sent resends bytes_sent"),
        (c_double, "kept"),
        (c_int, "miss_cause"),
        (c_uint32, "reserved"),
        (c_uint64, "switch_losses tuples_replayed reconnections"),
        (c_uint64, "checkpoints replays late_records bad_records lag_ms"),
        (c_uint64, "senders_present senders_lost"),
        (c_uint64, "windows_open windows_complete windows_incomplete windows_lost"),
        (c_int64, "bytes_saved"),
        (c_uint64, "resizings"),
    )


class Window(Sized):
    _fields_ = _fields(
        (c_int64, "start_ms end_ms"),
        (c_uint64, "rows waiting"),
        (c_bool, "is_complete is_late is_early"),
        (c_uint8 * 5, "reserved"),
    )


class Progress(Sized):
    _fields_ = _fields(
        (c_char_p, "position"),
        (c_size_t, "position_size"),
        (c_uint64, "bad_records gaps"),
        (c_int, "pace"),
        (c_bool, "is_stopping"),
        (c_uint8 * 3, "reserved"),
    )


class SwitchOptions(Sized):
    _fields_ = _fields(
        (c_void_p, "context"),
        (c_char_p, "listen"),
        (c_void_p, "interfaces"),
        (c_size_t, "interface_count"),
        (c_uint32, "cells lease_cells"),
        (c_char_p, "parent"),
        (c_uint32, "threads reserved"),
        (c_uint64, "memory_limit"),
    )


class SwitchInfo(Sized):
    _fields_ = _fields(
        (c_char_p, "address backend"),
        (c_uint64, "cells cells_leased leases channels leases_granted leases_refused"),
        (c_uint64, "tuples_sent tuples_arrived groups"),
        (c_bool, "retiring"),
        (c_uint8 * 7, "reserved"),
        (c_uint64 * 16, "tasks_failed"),
    )


class GroupOptions(Sized):
    _fields_ = _fields(
        (c_void_p, "context"),
        (c_char_p, "name"),
        (c_uint32, "rank ranks"),
        (c_char_p, "root_address switch_address"),
        (c_uint64, "timeout_ms join_timeout_ms"),
        (c_int, "stagger"),
        (c_bool, "open_in_background unique compares_shapes no_shared_memory"),
        (c_char_p, "run"),
    )


class GroupInfo(Sized):
    _fields_ = _fields(
        (c_char_p, "address backend"),
        (c_uint64, "calls calls_on_hosts bytes_sent resends"),
        (c_uint32, "chunk_size slots"),
    )


class CallOptions(Sized):
    _fields_ = _fields(
        (c_int, "collective type reduction algorithm"),
        (c_uint64, "count"),
        (c_void_p, "in out"),
        (c_char_p, "tag kernel"),
        (c_uint32, "element_size root"),
        (c_void_p, "indices"),
        (c_uint64, "pairs"),
        (c_bool, "fixed_point wrap"),
        (c_uint8 * 6, "reserved"),
        (c_char_p, "shape"),
    )


class SparseResult(Sized):
    _fields_ = _fields((c_uint64, "pairs"), (c_void_p, "indices values"))
