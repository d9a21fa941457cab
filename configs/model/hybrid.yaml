defaults: [transformer, _self_]
_target_: lmresearch.models.neural.Hybrid
mixers: [deltanet, attention]  # the layers take these in turn: attention, mamba2 or deltanet
state_size: 32  # of each head's keys
expand: 1  # a linear-time mixer has this many times the width as values
recipe:
  carry_steps: 1  # shuffled rows teach more than a carried state, which scoring still gains from
