defaults: [_neural, _self_]
locked_dropout: false  # one mask for all time steps
weight_dropout: 0.0  # of the hidden-to-hidden weights
unbroken: false  # evaluate in one pass, in place of windows
