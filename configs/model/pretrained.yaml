_target_: lmresearch.training.Pretrained
name: null  # a causal model on the Hugging Face hub, or its folder
revision: null  # a branch, a tag or a commit on the hub; null: the main branch
context: null  # null: the model's own, up to 1024
stride: null  # of the evaluation windows; null: half the context
start_token: null  # the id before a text; null: the model's start marker, or else its end marker
