"""Learning and applying BPE merges, over pieces of integer symbols that lie end to end."""

import numpy as np

from lmresearch.support.kernels import frozen, int64, kernel, prefetch

NONE = 2**31 - 1
SYMBOL, BEFORE, AFTER, PIECE = range(4)  # a symbol's row in the linked text
LEFT, RIGHT, COUNT, FIRST, LAST = range(5)  # a pair's row; its places are FIRST to LAST


def learn_merges(
    symbols: np.ndarray, lengths: np.ndarray, counts: np.ndarray, first_id: int, limit: int
) -> np.ndarray:
    """The (left, right) pairs in the order learnt, until `limit` or until no pair repeats.

    Of equally frequent pairs, the one with the lowest left id wins, then the lowest right id.
    """
    limit, ends = min(limit, len(symbols)), np.cumsum(lengths)
    text = np.empty((len(symbols), 4), np.int32)
    position = np.arange(len(symbols), dtype=np.int32)
    text[:, SYMBOL], text[:, BEFORE], text[:, AFTER] = symbols, position - 1, position + 1
    text[:, PIECE] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    text[ends - lengths, BEFORE] = text[ends - 1, AFTER] = -1

    # Each merge of one place makes at most two new pairs. Memory is taken only as it is used.
    places, pairs = np.empty(3 * len(text), np.int32), np.empty((3 * len(text), 5), np.int64)
    merges = np.empty((limit, 2), np.int32)
    slots = np.full(2 * (first_id + limit), -1, np.int32)
    heap, fresh = np.empty(len(pairs), np.int32), np.empty(2 * len(text), np.int32)
    pair_at = np.full(len(text), -1, np.int32)
    arrays = text, pair_at, counts.astype(np.int64), pairs, places, heap, slots, fresh
    return merges[: _learn(*arrays, merges, first_id)]


@kernel
def _learn(
    text: np.ndarray,
    pair_at: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    places: np.ndarray,
    heap: np.ndarray,
    slots: np.ndarray,
    fresh: np.ndarray,
    merges: np.ndarray,
    first_id: int,
) -> int:
    """A pair is counted once, when its newer symbol appears. Afterwards its count only falls.

    `pair_at[i]` is the pair that starts at position i. `heap` orders the pairs by `queued`, their
    count when they were last sifted. Round `symbol` makes that symbol, if it is a merge, and then
    counts the pairs in which it is the higher id, which start at the positions in `fresh`.
    """
    queued = np.empty(len(pairs), np.int64)
    pair_count = heap_size = used = int64(0)

    # The alphabet's rounds find their positions in lists, linked through `pair_at` meanwhile.
    newest = np.empty(first_id, np.int32)
    for symbol in range(first_id):
        newest[symbol] = -1
    for i in range(len(text) - 1, -1, -1):
        if text[i, AFTER] >= 0:
            symbol = max(text[i, SYMBOL], text[i + 1, SYMBOL])
            pair_at[i], newest[symbol] = newest[symbol], i

    for symbol in range(first_id + len(merges)):
        found = 0
        if symbol < first_id:
            i = newest[symbol]
            while i >= 0:
                fresh[found], found = i, found + 1
                following = pair_at[i]
                pair_at[i], i = -1, following
        else:
            while heap_size and queued[heap[0]] != pairs[heap[0], COUNT]:
                queued[heap[0]] = pairs[heap[0], COUNT]
                _sift(heap, heap_size, int64(0), queued, pairs)
            if not heap_size or queued[heap[0]] < 2:
                return symbol - first_id
            best = heap[0]
            merges[symbol - first_id, 0] = pairs[best, LEFT]
            merges[symbol - first_id, 1] = pairs[best, RIGHT]
            for place in range(pairs[best, FIRST], pairs[best, LAST]):
                ahead = places[min(place + 8, used - 1)]
                prefetch(text, 4 * ahead)
                prefetch(pair_at, ahead)
                i = places[place]
                if pair_at[i] != best:
                    continue
                before, right = text[i, BEFORE], text[i, AFTER]
                for gone in before, i, right:
                    if gone >= 0 and pair_at[gone] >= 0:
                        pairs[pair_at[gone], COUNT] -= weights[text[i, PIECE]]
                        pair_at[gone] = -1
                after = text[right, AFTER]
                text[i, SYMBOL], text[i, AFTER] = symbol, after
                if before >= 0 and (found == 0 or fresh[found - 1] != before):
                    fresh[found], found = before, found + 1
                if after >= 0:
                    text[after, BEFORE] = i
                    fresh[found], found = i, found + 1

        oldest = pair_count
        for j in range(found):
            i = fresh[j]
            left, right = text[i, SYMBOL], text[text[i, AFTER], SYMBOL]
            slot = 2 * right if left == symbol else 2 * left + 1
            if slots[slot] < oldest:
                slots[slot], row, pair_count = pair_count, pairs[pair_count], pair_count + 1
                row[LEFT], row[RIGHT], row[COUNT], row[LAST] = left, right, 0, 0
            pair_at[i] = slots[slot]
            pairs[pair_at[i], COUNT] += weights[text[i, PIECE]]
            pairs[pair_at[i], LAST] += 1
        for pair in range(oldest, pair_count):
            size = pairs[pair, LAST]
            pairs[pair, FIRST] = pairs[pair, LAST] = used
            used += size
            if pairs[pair, COUNT] >= 2:
                heap[heap_size], queued[pair] = pair, pairs[pair, COUNT]
                heap_size += 1
                _sift(heap, heap_size, heap_size - 1, queued, pairs)
        for j in range(found):  # in text order, so that "aaa" merges from the left
            places[pairs[pair_at[fresh[j]], LAST]] = fresh[j]
            pairs[pair_at[fresh[j]], LAST] += 1
    return len(merges)


@kernel
def _precedes(a: int, b: int, queued: np.ndarray, pairs: np.ndarray) -> bool:
    if queued[a] != queued[b]:
        return queued[a] > queued[b]
    return pairs[a, LEFT] << 32 | pairs[a, RIGHT] < pairs[b, LEFT] << 32 | pairs[b, RIGHT]


@kernel
def _sift(heap: np.ndarray, size: int, at: int, queued: np.ndarray, pairs: np.ndarray) -> None:
    """Move `heap[at]` up or down to its place."""
    pair = heap[at]
    while at and _precedes(pair, heap[(at - 1) // 2], queued, pairs):
        heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _precedes(heap[child + 1], heap[child], queued, pairs):
            child += 1
        if not _precedes(heap[child], pair, queued, pairs):
            break
        heap[at], at = heap[child], child
    heap[at] = pair


class Merges:
    """Merge i turns `pairs[i]` into symbol `first_id + i`, so a lower symbol was learnt earlier."""

    def __init__(self, pairs: np.ndarray, first_id: int) -> None:
        made = first_id + np.arange(len(pairs), dtype=np.int32)
        if (
            pairs.dtype.kind != "i"
            or pairs.shape[1:] != (2,)
            or ((pairs < 0) | (pairs >= made[:, None])).any()
        ):
            raise ValueError("a merge uses a token that is not yet made")
        self.pairs = pairs
        self._table = np.full((4 << len(pairs).bit_length(), 2), NONE, np.int64)
        _fill(self._table, pairs.astype(np.int64), first_id)

    def apply(
        self, symbols: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Merge within `symbols`. Piece i becomes `symbols[starts[i]:ends[i]]`."""
        ends = np.cumsum(lengths)
        starts = ends - lengths
        scratch = np.empty((4, int(lengths.max(initial=0)) + 1), np.int64)
        _apply(self._table, symbols, frozen(starts), ends, scratch[:2].ravel(), *scratch[2:])
        return symbols, starts, ends


@kernel
def _slot(table: np.ndarray, left: int, right: int) -> int:
    """The row that holds this pair, or the empty one where it belongs."""
    key = left << 32 | right
    slot = (key * 0x2545F4914F6CDD1D >> 36) & (len(table) - 1)
    while table[slot, 0] != key and table[slot, 0] != NONE:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _fill(table: np.ndarray, pairs: np.ndarray, first_id: int) -> None:
    for i in range(len(pairs)):
        slot = _slot(table, pairs[i, 0], pairs[i, 1])
        table[slot, 0], table[slot, 1] = pairs[i, 0] << 32 | pairs[i, 1], first_id + i


@kernel
def _apply(
    table: np.ndarray,
    symbols: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    tree: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    """`tree` is a tournament over (merge, position), so a long piece costs only n log n."""
    for piece in range(len(starts)):
        start, size = starts[piece], ends[piece] - starts[piece]
        for i in range(size):
            before[i], after[i], made = i - 1, i + 1, NONE
            if i + 1 < size:
                left, right = int64(symbols[start + i]), int64(symbols[start + i + 1])
                made = table[_slot(table, left, right), 1]
            tree[size + i] = made << 32 | i
        for node in range(size - 1, 0, -1):
            tree[node] = min(tree[2 * node], tree[2 * node + 1])
        while size and tree[1] >> 32 != NONE:
            i = tree[1] & 0xFFFFFFFF
            gone = after[i]
            symbols[start + i], after[i] = tree[1] >> 32, after[gone]
            before[after[i]], after[gone] = i, size
            for changed in before[i], i, gone:
                if changed < 0:
                    continue
                made, node = NONE, size + changed
                if after[changed] < size:
                    left = int64(symbols[start + changed])
                    made = table[_slot(table, left, int64(symbols[start + after[changed]])), 1]
                best = made << 32 | changed
                while node > 1:
                    tree[node] = best
                    best, node = min(best, tree[node ^ 1]), node >> 1
                tree[1] = best
        i, end = 0, start
        while i < size:
            symbols[end], end, i = symbols[start + i], end + 1, after[i]
        ends[piece] = end
