import io

from hypothesis import given
from hypothesis import strategies as st

from mtgym.cli.line_batches import line_batches


class Pipe:
    """Gives out its pieces one by one, and notes what had been answered before each wait."""

    def __init__(self, pieces, answered):
        self.pieces, self.answered, self.sent = iter(pieces), answered, b""

    def read1(self, size):
        assert len(self.answered) == self.sent.count(b"\n")
        piece = next(self.pieces, b"")
        self.sent += piece
        return piece


@given(st.lists(st.text("aé\n", min_size=1, max_size=6).map(str.encode), max_size=6))
def test_every_whole_line_is_answered_before_waiting_for_more(pieces):
    answered = []
    for batch in line_batches(Pipe(pieces, answered), "the pipe", 3):
        answered += batch
    assert answered == b"".join(pieces).decode().splitlines()


def test_a_file_is_read_in_full_batches():
    assert list(map(len, line_batches(io.BytesIO(b"a\n" * 7), "the file", 3))) == [3, 3, 1]
