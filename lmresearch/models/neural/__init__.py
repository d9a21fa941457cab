"""Neural models: a body for each architecture, under a head."""

from lmresearch.models.neural.attention import Attention
from lmresearch.models.neural.auxiliary import add_penalty, log_scalar
from lmresearch.models.neural.body import Body, State, Windows
from lmresearch.models.neural.fast.products import Linear
from lmresearch.models.neural.feedforward import DAN, FeedForward
from lmresearch.models.neural.head import Head
from lmresearch.models.neural.hybrid import Hybrid
from lmresearch.models.neural.linear_time import GatedDeltaNet, Mamba2
from lmresearch.models.neural.model import NeuralModel
from lmresearch.models.neural.network import Network
from lmresearch.models.neural.pretrained import CausalLM
from lmresearch.models.neural.recurrent import GRU, LSTM, Cell, Elman, Recurrent
from lmresearch.models.neural.sampled import SampledHead
from lmresearch.models.neural.transformer import Block, Transformer

__all__ = [
    "DAN",
    "GRU",
    "LSTM",
    "Attention",
    "Block",
    "Body",
    "CausalLM",
    "Cell",
    "Elman",
    "FeedForward",
    "GatedDeltaNet",
    "Head",
    "Hybrid",
    "Linear",
    "Mamba2",
    "Network",
    "NeuralModel",
    "Recurrent",
    "SampledHead",
    "State",
    "Transformer",
    "Windows",
    "add_penalty",
    "log_scalar",
]
