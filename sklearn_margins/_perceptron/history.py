"""The iterates that a perceptron went through, their average, and their vote."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.storage import State, stored_as
from .._kernels import Gram
from .._runtime.arrays import Floats, Indices, spans
from .._runtime.compile import compiled
from .._runtime.threads import checkpoint, parallel_map

#: A sum this small beside one of its terms is a zero that rounding has spoilt.
ROUNDING = 2.0**-46
# Votes are counted on tiles of about this many kernel values. A narrow tile does not fill the
# vector registers, and a wide one leaves too few tasks for the threads.
_TILE_ENTRIES, _NARROWEST_TILE, _WIDEST_TILE = 2**21, 16, 256
# A compiled call counts this many, some milliseconds' worth, so that Ctrl-C is heard.
_VOTES_PER_CALL = 2**24
_EFFORT = 1  # zlib's fastest level


@stored_as("history")
class History(NamedTuple):
    """One problem's mistakes. An iterate lives from the step that made it until the next one."""

    steps: Indices  #: when each was made
    rows: Indices
    amounts: Floats  #: what each added to its row's coefficient
    n_steps: int

    def followed_by(self, later: "History") -> "History":
        return History(
            np.concatenate([self.steps, later.steps + self.n_steps]),
            np.concatenate([self.rows, later.rows]),
            np.concatenate([self.amounts, later.amounts]),
            self.n_steps + later.n_steps,
        )

    def among(self, rows: Indices) -> "History":
        """With each row replaced by its position in the sorted ``rows``."""
        return self._replace(rows=np.searchsorted(rows, self.rows))

    def pack(self) -> State:
        """The same in a byte or so for each mistake, where the arrays take 24.

        A row's amount is always the same. With the rows numbered in the order of their visits
        within an epoch, the numbers rise in small strides, as the steps do, and so compress well.
        """
        rows, first, numbers = np.unique(self.rows, return_index=True, return_inverse=True)
        # A row comes round again after whole epochs, unless the worst is always taken first.
        epoch_length = np.gcd.reduce(self.steps - self.steps[first][numbers])
        order = np.argsort(
            self.steps[first] % epoch_length if epoch_length > 1 else first, kind="stable"
        )
        columns = self.steps, np.argsort(order)[numbers], rows[order]
        amounts = zlib.compress(self.amounts[first[order]].astype("<f8").tobytes(), _EFFORT)
        return {"packed": (*map(_pack_integers, columns), amounts, self.n_steps)}

    @classmethod
    def unpack(cls, packed: tuple[Any, ...]) -> "History":
        steps, numbers, rows = map(_unpack_integers, packed[:3])
        amounts = np.frombuffer(zlib.decompress(packed[3]), "<f8")
        return cls(steps, rows[numbers], amounts[numbers], packed[4])

    def average(self, n_rows: int) -> Floats:
        """The coefficients of the mean iterate."""
        shares = 1 - self.steps / self.n_steps
        return np.bincount(self.rows, self.amounts * shares, n_rows).astype(np.float64)


def _pack_integers(values: Indices) -> bytes:
    """Differences, with their bytes grouped by significance: most groups are then constant."""
    digits = np.diff(values, prepend=0).astype("<i8").view(np.uint8).reshape(-1, 8)
    return zlib.compress(digits.T.tobytes(), _EFFORT)


def _unpack_integers(packed: bytes) -> Indices:
    digits = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8, -1)
    return digits.T.ravel().view("<i8").cumsum()


def count_votes(gram: Gram, support: Indices | None, histories: Sequence[History]) -> Floats:
    """The mean of sign f(x) over the steps, as columns × problems.

    The histories' rows are positions in ``support``, which picks rows of ``gram``.
    """
    lives = [np.diff(history.steps, append=history.n_steps) for history in histories]
    n_support = len(gram if support is None else support)
    width = int(np.clip(_TILE_ENTRIES // n_support, _NARROWEST_TILE, _WIDEST_TILE))

    def count(span: slice) -> Floats:
        tile = gram.block(support, np.arange(span.start, span.stop))
        values, votes = np.zeros((2, len(histories), tile.shape[1]))
        for history, life, value, vote in zip(histories, lives, values, votes, strict=True):
            for part in spans(len(life), _VOTES_PER_CALL // width):
                checkpoint()
                _replay(tile, history.rows[part], history.amounts[part], life[part], value, vote)
        return votes.T

    votes = np.concatenate(parallel_map(count, spans(gram.n_columns, width)))
    return votes / [history.n_steps for history in histories]


@compiled
def _replay(
    tile: Floats, rows: Indices, amounts: Floats, lives: Indices, values: Floats, votes: Floats
) -> None:
    """Apply the mistakes in turn to ``values``. Each iterate votes once for each step it lived."""
    for k in range(len(rows)):
        row, amount, life = rows[k], amounts[k], np.float64(lives[k])
        for column in range(np.uint64(len(values))):
            # Terms that cancel leave a trace of rounding, which must not cast a vote.
            term = amount * tile[row, column]
            value, trace = values[column] + term, ROUNDING * abs(term)
            values[column] = value
            votes[column] += (life if value > trace else 0.0) - (life if value < -trace else 0.0)
