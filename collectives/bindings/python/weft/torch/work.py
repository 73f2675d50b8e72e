"""Calls in progress, as PyTorch holds them.

A call runs on libweft's thread. Its request is ended by the thread that needs the result, at the
point where it does, because that is what the rank's clock and a recording go by. So a future is
not completed in the background: waiting for it does that, and so does the end of a backward pass.
"""

from __future__ import annotations

import collections
import ctypes
import threading
import time
import weakref
from datetime import timedelta
from typing import Any, Callable, Sequence

import torch
from torch import Tensor

from weft.library import Error
from weft.torch.calls import Request
from weft.torch.watchdog import watchdog

POLL_SECONDS = 0.001
# Before 2.7, C++ may hold a Work without its Python half, and then waits on it for ever.
_ended_unasked: collections.deque[Work] = collections.deque(
    maxlen=64 if torch.__version__ < "2.7" else 0)


class OpenWorks(dict["Work", None]):
    """Works that have not ended, oldest first. They keep their tensors alive."""

    def __init__(self, end_in_order: bool) -> None:
        super().__init__()
        self.end_in_order = end_in_order
        self.timeout = float("inf")  # seconds of fabric time

    def __del__(self) -> None:
        # Only when Python exits after a failure. libweft's thread may still be using the tensors.
        for work in self:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(work))


class Work(torch._C._distributed_c10d.Work):
    def __init__(self, name: str, requests: Sequence[Request], outputs: list[Tensor],
                 unstage: Callable[[], None], among: OpenWorks) -> None:
        """`unstage` holds the tensors in use, and copies results to where they belong."""
        super().__init__()
        self.name = name
        self._requests = collections.deque(requests)
        self._outputs = outputs
        self._unstage: Callable[[], None] | None = unstage
        self._among = among
        self._lock = threading.RLock()
        self._future: Future | None = None
        self._error: Error | None = None
        self._source = -1
        among[self] = None

    def end(self, block: bool = True) -> bool:
        """Whether it has ended, with success or not."""
        if self._unstage is None:
            return True
        if self._among.end_in_order:
            for earlier in list(self._among):
                if earlier is self or self._unstage is None:
                    break
                if not earlier._end_alone(block):
                    return False
                if earlier._future is None:
                    _ended_unasked.append(earlier)
        return self._end_alone(block)

    def _end_alone(self, block: bool) -> bool:
        if not self._lock.acquire(blocking=block):
            return False
        try:
            if self._unstage is None:
                return True
            while self._requests:
                if not self._end_request(self._requests[0], block):
                    return False
                self._source = self._requests.popleft().source
            if self._error is None:
                self._unstage()
            self._unstage = None
            del self._among[self]
        finally:
            self._lock.release()
        if self._future is not None:
            self._complete(self._future)
        return True

    def _end_request(self, request: Request, block: bool) -> bool:
        try:
            if not block:
                return request.test()
            watchdog.enter(self.name, self._among.timeout)
            request.wait()
        except Error as error:
            self._error = self._error or Error(f"{self.name}: {error}", error.errno)
        finally:
            watchdog.leave()
        return True

    def _complete(self, future: Future) -> None:
        watchdog.forget(self)
        if self._error is None:
            future.set_result(self._outputs)
        else:
            future.set_exception(self._error)

    def cancel(self) -> None:
        for request in self._requests:
            request.cancel()

    def wait(self, timeout: timedelta | None = None) -> bool:
        if timeout:
            deadline = time.monotonic() + timeout.total_seconds() * watchdog.dilation
            while not self.end(block=False):
                if time.monotonic() > deadline:
                    raise Error(f"{self.name} has not ended after {timeout.total_seconds():g} s")
                time.sleep(POLL_SECONDS * watchdog.dilation)
        self.end()
        if self._error is not None:
            raise self._error
        return True

    def get_future(self) -> Future:
        with self._lock:
            if self._future is not None:
                return self._future
            self._future = future = Future(self)
            if self._unstage is None:
                self._complete(future)
                return future
            try:
                # DDP waits for its futures in such a callback, which it queues after this one.
                torch.autograd.Variable._execution_engine.queue_callback(self.wait)
                is_in_backward = True
            except RuntimeError:
                is_in_backward = False
            watchdog.watch(self, closely=not is_in_backward)
        return future

    def is_completed(self) -> bool:
        return self.end(block=False)

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Error | None:
        return self._error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()

    def _source_rank(self) -> int:
        return self._source

    source_rank = _source_rank


class WorkRequest:
    """Lets one work stand for several."""

    source = -1

    def __init__(self, work: Work) -> None:
        self._work = work

    def wait(self) -> None:
        self._work.wait()

    def test(self) -> bool:
        return self._work.is_completed() and self._work.wait()

    def cancel(self) -> None:
        self._work.cancel()


class Future(torch.futures.Future):
    """Waiting for it, or asking after it, ends the work that it follows from."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        # Weak, or the two would keep their tensors until Python next collects cycles.
        self._work = weakref.ref(work)

    def _end_work(self, block: bool) -> None:
        work = self._work()
        if work is not None:
            work.end(block)

    def wait(self) -> Any:
        self._end_work(block=True)
        return super().wait()

    def done(self) -> bool:
        self._end_work(block=False)
        return bool(super().done())

    def then(self, callback: Callable[[Any], Any]) -> Any:
        work = self._work()
        if work is None:
            return super().then(callback)
        following = Future(work)

        def hand_on(future: Any) -> None:
            try:
                value = future.value()
            except Exception as error:
                following.set_exception(error)
            else:
                following.set_result(value)

        super().then(callback).add_done_callback(hand_on)
        return following
