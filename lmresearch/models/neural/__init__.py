"""Neural models: a body for each architecture, under one head."""

from lmresearch.models.neural.body import Body, State, Windows
from lmresearch.models.neural.feedforward import DAN, FeedForward
from lmresearch.models.neural.model import NeuralModel
from lmresearch.models.neural.network import Network
from lmresearch.models.neural.ops import Linear
from lmresearch.models.neural.recurrent import GRU, LSTM, Cell, Elman, Recurrent
from lmresearch.models.neural.transformer import Transformer

__all__ = [
    "DAN",
    "GRU",
    "LSTM",
    "Body",
    "Cell",
    "Elman",
    "FeedForward",
    "Linear",
    "Network",
    "NeuralModel",
    "Recurrent",
    "State",
    "Transformer",
    "Windows",
]
