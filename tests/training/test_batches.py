import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from lmresearch.training.batches import Batches

CPU = torch.device("cpu")
sizes = st.integers(1, 9)


def numbered(lengths):
    """Lines of distinct tokens, each ending in 0."""
    tokens = np.arange(1, sum(lengths) + 1)
    tokens[np.cumsum(lengths) - 1] = 0
    return tokens


@given(
    st.lists(st.integers(1, 30), min_size=1),
    sizes,
    sizes,
    st.booleans(),
    st.sampled_from([0, None]),
    st.sampled_from([None, 1, 3]),
)
def test_each_epoch_has_every_pair_of_input_and_target_once(
    lengths, size, length, carry, eos, steps
):
    tokens = numbered(lengths)
    batches = Batches(tokens, size, length, 0, carry, eos, steps)
    for epoch in range(2):
        if epoch:
            batches.move_to(CPU)
        pairs, previous = [], None
        for step in range(batches.steps_per_epoch):
            batch = batches[epoch * batches.steps_per_epoch + step]
            inputs, targets = batches.rows(batch, CPU).numpy()
            assert (targets >= 0).sum() == batch.targets
            pairs += zip(inputs[targets >= 0], targets[targets >= 0], strict=True)
            assert inputs.shape[1] <= length
            if batch.continues:
                assert (inputs[:, 0] == previous[:, -1])[targets[:, 0] >= 0].all()
            elif eos == 0 and carry:
                assert (inputs[:, 0] == 0).all()
            previous = targets
        assert sorted(pairs) == sorted(zip(np.roll(tokens, 1), tokens, strict=True))


def test_the_state_is_carried_for_so_many_steps_before_the_rows_jump():
    batches = Batches(np.arange(4800), 4, 10, 0, True, None, carry_steps=3)
    assert [batches[step].continues for step in range(6)] == [False, True, True] * 2
    assert (batches[3].starts != batches[2].ends).any()


def test_lines_are_batched_with_little_padding():
    tokens = numbered(np.random.default_rng(0).integers(1, 80, 20_000))
    batches = Batches(tokens, 64, 32, 0, True, 0)
    cells = sum(
        batches.rows(batches[step], CPU)[1].numel() for step in range(batches.steps_per_epoch)
    )
    assert cells < 1.05 * len(tokens) and batches.steps_per_epoch < 1.1 * len(tokens) / (64 * 32)
