_target_: lmresearch.training.TrainerSettings
device: auto  # cpu, cuda or cuda:N
precision: auto  # fp32 or bf16; auto is bf16 where the hardware has it natively
compile: false  # torch.compile the body
tokens_on_device: false  # keep the training tokens on the GPU, if they fit
jobs_per_device: 1  # in a parallel sweep

# Training ends at the first of these that is reached.
max_steps: null
max_epochs: null
max_seconds: null  # spent on training steps, summed across resumes
# Where none of them is given:
default_epochs: 8
default_max_steps: 20000

batch_size: ${oc.select:model.recipe.batch_size,64}  # rows in one update
sequence_length: ${oc.select:model.recipe.sequence_length,32}
# A body that carries its state reads on for this many steps, then starts afresh at random places.
# null: each row reads its own share of the text from end to end.
carry_steps: ${oc.select:model.recipe.carry_steps,null}
micro_batches: 1  # the gradient is accumulated over this many parts of the batch, to save memory
clip_norm: 1.0
# Where model.dropout is null, it is interpolated between these [bytes of training text, rate].
dropout_by_bytes: ${oc.select:tokenizer.recipe.dropout_by_bytes,${trainer.recipe.dropout_by_bytes}}
recipe:
  dropout_by_bytes: [[400000, 0.4], [5000000, 0.15], [50000000, 0.0]]

schedule: linear  # constant, linear, cosine or plateau
warm_up: 0.02  # the share of the budget over which the rate rises
decay: 0.7  # the last share, over which linear and cosine fall
final_lr_scale: 0.0
plateau_factor: 0.25  # after each validation that is not the best
average_decay: 0.0  # above 0, a moving average of the weights is validated and kept
unigram_bias: true  # the head's bias starts from the training counts

validate_every_steps: auto  # a number, epoch, or auto: up to ten times
# Scored while training; the final score covers the whole text. null: 32,768, or down to 4,096 as
# the vocabulary makes an exact score dearer than the sampled loss.
validation_tokens: null
patience: 4  # validations in a row without a new best; null never stops early
log_every_steps: 10
checkpoint_every_steps: null  # null: every minute. Also at each validation, Ctrl-C and SIGTERM
