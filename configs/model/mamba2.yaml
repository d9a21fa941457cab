defaults: [hybrid, _self_]
mixers: [mamba2]
layers: 2
