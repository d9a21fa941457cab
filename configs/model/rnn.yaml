defaults: [_recurrent, _self_]
_target_: lmresearch.models.neural.Elman
