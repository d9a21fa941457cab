"""Hugging Face models with random weights, small enough to make for each test."""

import pytest
from helpers import AWKWARD, prose

CODE = "".join(
    f"def cat_{i}(dog):\n    if dog:\n        return fox({i}),\n\n    return king.\n\n\n"
    for i in range(40)
)
SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SHAPE |= {"intermediate_size": 32, "max_position_embeddings": 32, "initializer_range": 0.3}


def save_tokenizer(folder, kind="bytes"):
    """`bytes` has tokens that span lines, `pieces` marks spaces, and `words` drops newlines."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

    markers, alphabet = ["<s>", "</s>"], []
    inner = Tokenizer(models.BPE(byte_fallback=kind == "pieces"))
    if kind == "bytes":
        inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        inner.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    elif kind == "pieces":
        inner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        inner.decoder = decoders.Metaspace(prepend_scheme="first")
    else:
        inner.normalizer, inner.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(
        vocab_size=330, special_tokens=markers, initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator([prose(50), CODE, AWKWARD], trainer)
    whole = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>"
    )
    whole.save_pretrained(folder)
    return whole


def save_model(folder, kind="llama", tokens="bytes", spare_ids=0, shard="1GB", **settings):
    """Returns the model and its tokenizer, as transformers has them."""
    transformers = pytest.importorskip("transformers")
    import torch

    tokenizer = save_tokenizer(folder, tokens)
    markers = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer) + spare_ids, **markers, **SHAPE | settings
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder, max_shard_size=shard)
    return model, tokenizer


def plain_bits(model, ids):
    """Of each id after the first, by one call of the model."""
    import torch

    with torch.no_grad():
        log_p = model(torch.tensor([ids[:-1]])).logits[0].double().log_softmax(1)
    return (-log_p[range(len(ids) - 1), ids[1:]] / torch.tensor(2.0).log()).tolist()
