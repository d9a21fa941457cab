"""Drawing text from a model, token by token."""

import numpy as np

from lmresearch.models import LanguageModel
from lmresearch.support.errors import UserError
from lmresearch.support.strings import Strings
from lmresearch.tokenizers import Tokenizer

MAX_TOKENS = 1 << 26  # in all samples together
CHUNK_CELLS = 1 << 22  # probabilities in memory at once
CHUNK_TOKENS = 1 << 17  # that a model's state may have to hold at once

# UTF-8 as an automaton. A state is the range that the next byte must lie in, and where it leads.
WHOLE, BROKEN = 0, 8
CONTINUATIONS = {
    1: (0x80, 0xBF, WHOLE),
    2: (0x80, 0xBF, 1),
    3: (0x80, 0xBF, 2),
    4: (0xA0, 0xBF, 1),  # not too long a form
    5: (0x80, 0x9F, 1),  # not a surrogate
    6: (0x90, 0xBF, 2),
    7: (0x80, 0x8F, 2),  # not beyond U+10FFFF
}
LEADS = [(0, 0x7F, WHOLE), (0xC2, 0xDF, 1), (0xE1, 0xEF, 2), (0xF1, 0xF3, 3)]
LEADS += [(0xE0, 0xE0, 4), (0xED, 0xED, 5), (0xF0, 0xF0, 6), (0xF4, 0xF4, 7)]


def sample(
    model: LanguageModel,
    tokenizer: Tokenizer,
    prompt: str,
    tokens: int,
    count: int,
    temperature: float,
    top_k: int | None,
    top_p: float,
    seed: int | None,
) -> list[str]:
    """`count` texts, each the prompt and `tokens` more tokens. Temperature 0 is greedy."""
    if not (tokens >= 0 and count >= 1 and 0 <= temperature < np.inf and 0 < top_p <= 1):
        raise UserError("Sampling needs tokens >= 0, count >= 1, temperature >= 0, 0 < top-p <= 1.")
    if (top_k is not None and top_k < 1) or (seed or 0) < 0:
        raise UserError("Sampling needs top-k >= 1 and seed >= 0.")
    if count * max(1, tokens) > MAX_TOKENS:
        raise UserError("That is too much to sample at once. Lower the count or the tokens.")

    after = _utf8_transitions(tokenizer.tokens)
    allowed = (after != BROKEN) & (np.arange(model.vocab_size) != tokenizer.unk)
    context, first, kept = tokenizer.encode(prompt), allowed[WHOLE], prompt
    if tokens and context and tokenizer.tokens[np.array(context[-1:])].tolist() == [b" "]:
        # Where words carry their own space, a lone one says that no common word follows.
        spaced = first & (tokenizer.tokens.data.take(tokenizer.tokens.starts, mode="clip") == 32)
        if spaced.sum() > 1 and prompt.endswith(" "):
            context, first, kept = context[:-1], spaced, prompt[:-1]

    def draw(uniforms: np.ndarray) -> list[str]:
        """One text for each row of random numbers (texts, tokens)."""
        drawn, utf8 = np.empty(uniforms.shape, np.int64), np.full(len(uniforms), WHOLE)
        unread, state = np.tile(np.array(context, np.int64), (len(uniforms), 1)), None
        for t in range(tokens):
            p, state = model.step(unread, state)
            mask = allowed[utf8] if t else first
            drawn[:, t] = _draw(_shaped(p * mask, mask, temperature, top_k, top_p), uniforms[:, t])
            unread, utf8 = drawn[:, t : t + 1], after[utf8, drawn[:, t]]
        texts = (_continued(tokenizer, kept, context, row) for row in drawn.tolist())
        # Only the last character can be incomplete.
        return [t if s == WHOLE else t.rstrip("\ufffd") for t, s in zip(texts, utf8, strict=True)]

    # The random numbers come first, so that the size of a chunk changes no sample.
    uniforms = np.random.default_rng(seed).random((tokens, count)).T
    rows = max(1, min(CHUNK_CELLS // model.vocab_size, CHUNK_TOKENS // (len(context) + tokens + 1)))
    return [*draw(uniforms[start : start + rows]) for start in range(0, count, rows)]


def sample_for_tensorboard(model: LanguageModel, tokenizer: Tokenizer) -> str:
    """A short sample, which takes about as long under any vocabulary."""
    tokens = min(max(500_000 // model.vocab_size, 8), 100)
    return sample(model, tokenizer, "", tokens, 1, 1.0, None, 1.0, seed=0)[0]


def _shaped(
    p: np.ndarray, mask: np.ndarray, temperature: float, top_k: int | None, top_p: float
) -> np.ndarray:
    highest = p.max(1, keepdims=True)
    if not highest.all():  # an unsmoothed model may know only tokens that are ruled out
        p, highest = np.where(highest > 0, p, mask), np.where(highest > 0, highest, 1)
    if temperature == 0 or top_k == 1:
        return np.arange(p.shape[1]) == p.argmax(1)[:, None]
    if temperature != 1:
        p = (p / highest) ** (1 / temperature)
    if top_p < 1 or (top_k and top_k < p.shape[1]):
        falling = np.sort(p, axis=1)[:, ::-1][:, :top_k]
        mass = falling.cumsum(1)
        last = (mass < top_p * mass[:, -1:]).sum(1, keepdims=True)
        least = np.take_along_axis(falling, last, 1)
        tied, room = p == least, last + 1 - (p > least).sum(1, keepdims=True)
        p = p * ((p > least) | (tied & (tied.cumsum(1) <= room)))
    return p


def _draw(weights: np.ndarray, uniforms: np.ndarray) -> list[int]:
    totals = weights.cumsum(1)
    points = uniforms * totals[:, -1]
    return [row.searchsorted(point, "right") for row, point in zip(totals, points, strict=True)]


def _continued(tokenizer: Tokenizer, prompt: str, context: list[int], drawn: list[int]) -> str:
    """The prompt as it was typed, then what the drawn ids add to its decoded form."""
    before, whole = tokenizer.decode(context), tokenizer.decode(context + drawn)
    added = whole[len(before) :] if whole.startswith(before) else tokenizer.decode(drawn)
    already_spaced = prompt[-1:].isspace() and not before[-1:].isspace()
    return prompt + (
        added.removeprefix(" ") if already_spaced and tokenizer.drops_spaces else added
    )


def _utf8_transitions(tokens: Strings) -> np.ndarray:
    """The state that each token leads to from each state."""
    step = np.full((BROKEN + 1, 256), BROKEN, np.uint8)
    for state, (low, high, following) in [*CONTINUATIONS.items(), *((WHOLE, x) for x in LEADS)]:
        step[state, low : high + 1] = following
    # A token in ASCII is right at a character's end, and wrong anywhere else.
    after = np.full((BROKEN, len(tokens)), BROKEN, np.uint8)
    after[WHOLE], wide = WHOLE, np.flatnonzero(tokens.joined() >= 0x80)
    unfinished, offset = np.unique(np.cumsum(tokens.lengths).searchsorted(wide, "right")), 0
    after[:, unfinished] = np.arange(BROKEN)[:, None]
    while len(
        unfinished := unfinished[tokens.starts[unfinished] + offset < tokens.ends[unfinished]]
    ):
        after[:, unfinished] = step[
            after[:, unfinished], tokens.data[tokens.starts[unfinished] + offset]
        ]
        offset += 1
    return after
