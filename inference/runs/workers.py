"""Run one task for each chain: here, in threads, or in processes that outlive the call."""

import multiprocessing
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from queue import Empty, SimpleQueue

import cloudpickle
import joblib
from threadpoolctl import threadpool_limits


def worker_count(n_jobs: int | None, chains: int) -> int:
    """None gives one worker a chain, up to the cores; and one in all inside a parallel job."""
    if multiprocessing.current_process().daemon:  # it may have no children
        return 1
    if n_jobs is None:
        if _inside_parallel_job():
            return 1
        n_jobs = -1
    return max(1, min(chains, n_jobs if n_jobs > 0 else joblib.cpu_count() + 1 + n_jobs))


def _inside_parallel_job() -> bool:
    return (
        multiprocessing.parent_process() is not None
        or threading.current_thread() is not threading.main_thread()
    )


class Workers[Shared]:
    """Calls `task(shared, item)` for each item. Each worker unpickles its own `shared`, once.

    `threads` start at once, but serve only tasks that spend their time outside Python. Their copies
    share the arrays that are read-only.
    """

    def __init__(self, shared: Shared, count: int, *, threads: bool = False) -> None:
        self.shared, self.count, self.threads = shared, count, threads
        self._idle: SimpleQueue = SimpleQueue()

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self.shared)

    @cached_property
    def _copier(self) -> Callable[[], Shared]:
        common: list[pickle.PickleBuffer] = []

        def is_copied(buffer: pickle.PickleBuffer) -> bool:
            if read_only := memoryview(buffer).readonly:
                common.append(buffer)
            return not read_only

        pickled = cloudpickle.dumps(self.shared, protocol=5, buffer_callback=is_copied)
        return partial(pickle.loads, pickled, buffers=common)

    def map[Item, Result](
        self, task: Callable[[Shared, Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        if self.count == 1:
            yield from (task(self.shared, item) for item in items)
        elif self.threads:
            with ThreadPoolExecutor(self.count) as pool:
                yield from pool.map(partial(self._in_thread, task, self._copier), items)
        else:
            parallel = joblib.Parallel(
                self.count, backend="loky", batch_size=1, max_nbytes=None, return_as="generator"
            )
            yield from parallel(joblib.delayed(_in_worker)(task, self._pickled, i) for i in items)

    def _in_thread[Item, Result](
        self, task: Callable[[Shared, Item], Result], copy: Callable[[], Shared], item: Item
    ) -> Result:
        try:
            own = self._idle.get_nowait()
        except Empty:
            own = copy()
        result = task(own, item)
        self._idle.put(own)
        return result


def _in_worker[Item, Result](task: Callable[..., Result], pickled: bytes, item: Item) -> Result:
    return task(_unpickled(pickled), item)


@lru_cache(maxsize=1)
def _unpickled(pickled: bytes) -> object:
    if multiprocessing.current_process().name.startswith("Loky"):
        # A terminal sends Ctrl-C to every process. The parent answers it, by ending the workers.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threadpool_limits(1)
    return cloudpickle.loads(pickled)


@contextmanager
def interrupt_held() -> Iterator[Callable[[], bool]]:
    """Hold Ctrl-C until the block ends, and yield a test of whether it has been pressed.

    Numba calls back into Python as it takes in arguments, and does not survive an exception there.
    """
    pressed: list[int] = []
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
    try:
        yield lambda: bool(pressed)
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt
