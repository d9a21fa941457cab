defaults: [_common, _self_]
_target_: lmresearch.corpus.Pydocs
