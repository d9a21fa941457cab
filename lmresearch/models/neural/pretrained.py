"""A causal model of the transformers library as a body, which is scored and trained like ours."""

import copy
import inspect
import re
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar

import safetensors.torch
import torch
from torch import Tensor, nn
lazy import transformers

from lmresearch.models.neural.body import Body, Windows
from lmresearch.models.neural.fast.modules import use_faster_modules
from lmresearch.models.neural.network import Network
from lmresearch.support.errors import UserError
from lmresearch.support.hub import config_of, using_transformers
from lmresearch.support.settings import Count, Natural

COMPARED_TOKENS, LOGIT_TOLERANCE = 8, 1e-3
DROPOUT_KEY = re.compile(r"(dropout|pdrop|dropout_prob|dropout_rate)$")  # in a config


class CausalLM(Body):
    """The model up to its output layer, whose place the head takes."""

    carries_state = False
    checked_tokens = 16  # whole windows would be slow to check
    # Muon is slow on matrices this wide, and the sampled head learns no more in a second.
    child_choices: ClassVar = {"optimizer": "adamw", "head": "exact"}

    architecture: str | None = None  # the text of its config.json
    start_token: Natural = 0  # the id from which a text's first token is predicted
    context: Count = 1024
    stride: Count | None = None  # of the evaluation windows; None: half the context

    # The architecture decides these, so they are no settings.
    width: int = field(init=False)
    layers: int = field(init=False)
    tied: bool = field(init=False)
    embedding_size: None = field(init=False, default=None)
    input_dropout: None = field(init=False, default=None)
    embedding_dropout: float = field(init=False, default=0.0)
    embedding_scale: float = field(init=False, default=1.0)
    init_range: float = field(init=False, default=0.02)

    def __post_init__(self) -> None:
        nn.Module.__init__(self)
        if not self.architecture:
            raise UserError("model=finetuned needs init_from=RUN, a run of model=pretrained.")
        config = config_of(self.architecture)
        for key, value in [*vars(text_config := config.get_text_config()).items()]:
            if DROPOUT_KEY.search(key) and type(value) in (int, float):
                setattr(text_config, key, self.dropout or 0.0)
        self.pretrained_context = limit = longest_context(config) or self.context
        if self.context > limit:
            raise UserError(f"model.context cannot exceed this model's {limit:,} positions.")
        if self.start_token >= self.vocab_size:
            raise UserError(f"model.start_token must be an id below {self.vocab_size:,}.")
        with using_transformers("build the model"):
            causal = transformers.AutoModelForCausalLM
            self.adopt(causal.from_config(config, dtype=torch.float32, trust_remote_code=False))

    def adopt(self, model: Any) -> None:
        """Make `model` this body's layers. It loses its output layer."""
        self.embedding, output = model.get_input_embeddings(), model.get_output_embeddings()
        self.width, self.input_size = output.in_features, self.embedding.embedding_dim
        self.model_size = model.num_parameters()
        self.tied = output.weight is self.embedding.weight
        config = model.config.get_text_config()
        if cap := getattr(config, "final_logit_softcapping", None):
            self.logit_cap, config.final_logit_softcapping = cap, None
        model.set_output_embeddings(_Unchanged())
        self.model = use_faster_modules(model)
        self._has_cache = "cache" in inspect.signature(model.forward).parameters

    def forward(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The state holds the library's cache, which it would change in place."""
        arguments = {"cache": copy.deepcopy(state[0])} if state else {}
        keeps_cache = self._has_cache and not torch.is_grad_enabled()
        output = self.model(tokens, use_cache=keeps_cache, return_dict=True, **arguments)
        return output.logits, (output["cache"],) if output.get("cache") is not None else ()

    def mixing_flops(self, length: int) -> int:
        """As for our own attention, in each layer of a model that has attention heads."""
        config = self.model.config.get_text_config()
        if not getattr(config, "num_attention_heads", None):
            return 0
        return 4 * length * self.width * config.num_hidden_layers

    @property
    def first_input(self) -> int:
        return self.start_token

    @property
    def windows(self) -> Windows:
        return Windows.strided(self.context, self.stride)


class _Unchanged(nn.Identity):
    """In place of an output layer. Some models look at that layer's weights."""

    weight, bias = torch.empty(0), None


def longest_context(config: Any) -> int | None:
    limit = getattr(config.get_text_config(), "max_position_embeddings", None)
    return limit if limit and limit > 0 else None


@torch.no_grad()
def pretrained_network(body: CausalLM, files: list[Path]) -> Network:
    """`body`, made on the meta device, with the weights in `files`, under its own output layer."""
    with using_transformers(f"load the weights in {files[0].parent}"):
        weights = {**safetensors.torch.load_file(file) for file in files}
        model, report = type(body.model).from_pretrained(
            None,
            config=config_of(body.architecture or ""),
            state_dict=weights,
            dtype=torch.float32,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):
            raise UserError(
                f"The model's files lack {len(missing)} of its weights, such as {missing[0]}."
            )
        tokens = torch.arange(1, COMPARED_TOKENS + 1)[None] % body.vocab_size
        expected, output = model(tokens).logits.log_softmax(2), model.get_output_embeddings()
        body.adopt(model)
        network = Network(body).eval()
        network.head.weight.data = output.weight.data
        if output.bias is None:  # then it is not to count as a parameter
            del network.head.bias
            network.head.register_buffer("bias", torch.zeros(body.vocab_size))
        else:
            network.head.bias.copy_(output.bias)
        found = network(tokens)[0].log_softmax(2)
    if not torch.allclose(found, expected, rtol=LOGIT_TOLERANCE, atol=LOGIT_TOLERANCE):
        raise UserError(
            f"{type(model).__name__} changes its logits after its output layer, in a way that "
            "lmresearch does not know, so its scores would be wrong."
        )
    return network
