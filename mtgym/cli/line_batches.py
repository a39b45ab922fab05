"""Reading a stream in batches, without holding back a line while waiting for more."""

import io
from collections.abc import Iterator
from typing import Any

from mtgym.data.lines import iterate_lines

_BUFFER_BYTES = 2**20


def line_batches(stream: Any, name: str, most: int) -> Iterator[list[str]]:
    """Up to `most` lines at a time. From a pipe or a terminal, only those that have arrived."""
    arrivals, batch = _Arrivals(stream), []
    for number, line in enumerate(
        iterate_lines(io.BufferedReader(arrivals, _BUFFER_BYTES), name), 1
    ):
        batch.append(line)
        if len(batch) == most or number == arrivals.whole_lines:
            yield batch
            batch = []
    if batch:
        yield batch


class _Arrivals(io.RawIOBase):
    """Passes on what a buffered stream has ready, and counts its line ends."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self.whole_lines = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        arrived = self._stream.read1(len(buffer))
        buffer[: len(arrived)] = arrived
        self.whole_lines += arrived.count(b"\n")
        return len(arrived)
