import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.data.lines import arriving_lines


class Pipe(io.RawIOBase):
    """Gives out its pieces one by one, and checks what was answered before each wait for a line."""

    def __init__(self, pieces, answered):
        self.pieces, self.answered, self.sent = iter(pieces), answered, b""

    def readable(self):
        return True

    def readinto(self, buffer):
        if self.sent.endswith(b"\n"):
            assert len(self.answered) == self.sent.count(b"\n")
        piece = next(self.pieces, b"")
        self.sent += piece
        buffer[: len(piece)] = piece
        return len(piece)


@given(st.lists(st.text("aé\n", min_size=1, max_size=6).map(str.encode), max_size=6))
def test_every_line_is_answered_before_waiting_for_the_next(pieces):
    answered = []
    for batch in arriving_lines(io.BufferedReader(Pipe(pieces, answered)), "the pipe"):
        answered += batch
    assert answered == b"".join(pieces).decode().splitlines()


def test_a_bad_line_of_a_later_batch_is_named_by_its_number():
    with pytest.raises(MtgymError, match="the file, line 3001: not UTF-8"):
        list(arriving_lines(io.BytesIO((b"a" * 99 + b"\n") * 3000 + b"\xff"), "the file"))
