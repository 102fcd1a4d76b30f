"""Handing a stage's datums to worker processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from slideline.engine.lint import quantity_bytes
from slideline.engine.specs import Spec
from slideline.engine.work import Launcher, Outcome, Task, describe_crash, execute
from slideline.errors import SlidelineError

# Stages size their own threads by their share of the cores; linear algebra must not add more.
ONE_ALGEBRA_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_TICK_SECONDS = 0.5
_DIED = "the worker died, from too little memory or a crash in a library. Run again with fewer --cores."
_GUARD = 'Workers import the script that starts a run, so put its calls under `if __name__ == "__main__":`.'

type TaskMaker = Callable[[str, int | None], Task]
"""Makes the task for a datum's key and its share of the cores."""
type Tick = tuple[dict[str, Outcome], list[str]]
"""The datums that have just ended, and those under way."""


class Workers:
    """Processes on this machine that last from stage to stage, or else somebody else's executor."""

    def __init__(self, cores: int, launch: Launcher, executor: Executor | None = None) -> None:
        self._cores = cores
        self._launch = launch
        self._executor = executor
        self._pool: ProcessPoolExecutor | None = None
        self._size = 0
        self._running: dict[Future[Outcome], str] = {}

    def run(self, spec: Spec, keys: list[str], make_task: TaskMaker) -> Iterator[Tick]:
        if self._executor:
            self._running = {self._executor.submit(execute, make_task(key, None), self._launch): key for key in keys}
            while self._running:
                yield self._wait(), []
        elif spec.resource_limits.gpu:
            # Frameworks keep threads, seeds and the GPU's memory for as long as their process lives.
            for key in keys:
                self.close()
                yield from self._run_here([key], 1, make_task)
            self.close()
        else:
            yield from self._run_here(keys, min(len(keys), worker_count(spec, self._cores)), make_task)

    def _run_here(self, keys: list[str], size: int, make_task: TaskMaker) -> Iterator[Tick]:
        waiting, suspects = deque(keys), []
        while waiting or self._running:
            try:
                while waiting and len(self._running) < size:
                    task = make_task(waiting[0], self._cores // size)
                    future = self._open(size).submit(execute, task, self._launch)
                    self._running[future] = waiting.popleft()
                ended = self._wait()
            except BrokenProcessPool:
                lost = list(self._running.values())
                self.close()
                ended = {key: Outcome(failure=_DIED) for key in lost} if size == 1 else {}
                suspects += [key for key in lost if key not in ended]
            yield ended, list(self._running.values())
        if suspects:  # one worker's death ends them all: run alone, only the guilty datum fails
            yield from self._run_here(suspects, 1, make_task)

    def _wait(self) -> dict[str, Outcome]:
        done, _ = wait(self._running, _TICK_SECONDS, FIRST_COMPLETED)
        errors = {future: error for future in done if (error := future.exception())}
        if not self._executor and any(isinstance(error, BrokenProcessPool) for error in errors.values()):
            raise BrokenProcessPool
        return {
            self._running.pop(future): (
                Outcome(failure=describe_crash(errors[future])) if future in errors else future.result()
            )
            for future in done
        }

    def _open(self, size: int) -> ProcessPoolExecutor:
        if self._pool is None or size != self._size:
            self.close()
            self._pool = ProcessPoolExecutor(size, multiprocessing.get_context(_start_method()), _prepare_worker)
            self._size = size
            if self._pool.submit(int).exception():
                self.close()
                raise SlidelineError(f"No worker process could start. {_GUARD}")
        return self._pool

    def close(self) -> None:
        """Stop the workers. What they had under way resumes in the next run."""
        for future in self._running:
            future.cancel()
        self._running = {}
        if self._pool:
            # An orderly exit costs a second of unloading. `kill_workers` leaves no way to wait for the workers, which
            # may still write, or for the pool's threads, which would keep the next pool from forking.
            for process in list(self._pool._processes.values()):
                process.kill()
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def refuse_starting_worker() -> None:
    """A worker that ran the user's script again would wait for good on the run that started it."""
    # A spawned process gets its name before it imports the script, and its parent only afterwards.
    if multiprocessing.current_process().name != "MainProcess" and not multiprocessing.parent_process():
        raise SlidelineError(_GUARD)


def worker_count(spec: Spec, cores: int) -> int:
    """How many datums fit on this machine at once, by what the spec requests for one."""
    count = cores / max(1, spec.resource_requests.cpu)
    if (memory := quantity_bytes(spec.resource_requests.memory)) and hasattr(os, "sysconf"):
        count = min(count, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / memory)
    return max(1, int(count))


def _start_method() -> str:
    """A fork starts at once, but is safe only in a process with one thread."""
    return "fork" if len(list(Path("/proc/self/task").glob("*"))) == 1 else "spawn"


def _prepare_worker() -> None:
    os.environ.update(ONE_ALGEBRA_THREAD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
