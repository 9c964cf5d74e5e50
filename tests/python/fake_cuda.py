"""A GPU 1 made of host memory, under PyTorch's own `cuda.device` and `cuda.stream`.

A stream does its work as late as it may, so a wait that is missing gives a wrong result.
"""

import threading
from collections import deque

import torch

GPU = torch.device("cuda", 1)
contexts = set()  # The GPUs that have been made current.
copies = []  # Those between host and GPU that are done: the way, the bytes, and the stream.
_pinned = set()
_running = threading.RLock()


class _Thread(threading.local):
    def __init__(self):
        self.device, self.streams = 0, {}


thread = _Thread()


class Stream:
    def __init__(self, device, priority=0):
        self.device, self.tasks = device, deque()

    def record_event(self, event):
        event.stream = self
        self.tasks.append(event.reached.set)
        return event

    def wait_stream(self, other):
        self.tasks.append(other.record_event(Event()).run)

    def synchronize(self):
        self.record_event(Event()).run()


class Event:
    def __init__(self, blocking=False):
        self.reached = threading.Event()

    def run(self):
        with _running:
            while not self.reached.is_set():
                self.stream.tasks.popleft()()

    def synchronize(self):
        contexts.add(thread.device)
        self.run()


_default_streams = [Stream(torch.device("cuda", index)) for index in range(2)]


def _index(device, *_, **__):
    return thread.device if device is None else getattr(device, "index", device)


def current_stream(device=None):
    return thread.streams.get(_index(device), _default_streams[_index(device)])


def _set_stream(stream):
    _exchange_device(stream.device.index)
    thread.streams[thread.device] = stream


def _exchange_device(index):
    contexts.add(index)
    return _maybe_exchange_device(index)


def _maybe_exchange_device(index):
    previous, thread.device = thread.device, index
    return previous


class OnGpu(torch.Tensor):
    is_cuda, is_cpu, device = True, False, GPU

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        assert function is not torch.Tensor.numpy
        if function is not torch.Tensor.copy_:
            return super().__torch_function__(function, types, arguments, keywords)
        stream, hosts = current_stream(GPU), [x for x in arguments if not x.is_cuda]
        target, source = (x.as_subclass(torch.Tensor) for x in arguments)

        def copy():
            with torch.inference_mode():
                target.copy_(source)
            if hosts:
                copies.append(("up" if arguments[0].is_cuda else "down", target.nbytes, stream))

        stream.tasks.append(copy)
        is_pinned = all(x.untyped_storage().data_ptr() in _pinned for x in hosts)
        if hosts and not (is_pinned and (keywords or {}).get("non_blocking")):
            stream.synchronize()
        return arguments[0]


def on_gpu(tensor):
    """As if a kernel, which has not yet run, computed it."""
    result = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).fill_(-7)
    current_stream(GPU).tasks.append(lambda: result.copy_(tensor))
    return result.as_subclass(OnGpu)


def peek(tensor):
    """What the memory holds now, with no wait for any stream."""
    return tensor.as_subclass(torch.Tensor).clone()


def install():
    """For good, so only in a rank's own process. The calling thread is then on GPU 1."""
    empty, future = torch.empty, torch.futures.Future

    def empty_or_pinned(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        if pin_memory:
            _pinned.add(tensor.untyped_storage().data_ptr())
        return tensor

    class Future(future):
        __class_getitem__ = classmethod(lambda cls, _: cls)

        def __init__(self, *, devices=None):
            super().__init__()
            self.gpus = devices

        def set_result(self, result):
            if self.gpus:  # Its callbacks run under a guard for the current GPU.
                contexts.add(thread.device)
            super().set_result(result)

    torch.empty, torch.futures.Future = empty_or_pinned, Future
    vars(torch.cuda).update(
        Stream=Stream,
        Event=Event,
        current_stream=current_stream,
        set_stream=_set_stream,
        _get_device_index=_index,
        _exchange_device=_exchange_device,
        _maybe_exchange_device=_maybe_exchange_device,
    )
    _exchange_device(GPU.index)
