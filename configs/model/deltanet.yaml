defaults: [hybrid, _self_]
mixers: [deltanet]
layers: 2
