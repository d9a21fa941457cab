"""The record in `result.json`. A model or a metric may add fields to those named here."""

from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from lmresearch.support.job import Job

FORMAT_VERSION = 2  # of a run's folder
SPLITS = "valid", "test"

Size = Annotated[int, Meta(ge=0, le=2**62)]
Count = Annotated[int, Meta(ge=1, le=2**62)]


class Metrics(TypedDict):
    """See `evaluation/metrics.py`. An infinite number is None."""

    tokens: Count
    bytes: Count
    bits_per_token: float | None
    perplexity: float | None
    bits_per_byte: float | None
    residual_bits: float
    unknown_rate: float
    train_overlap: float
    text_sha256: str


class Identity(TypedDict):
    run: str
    group: str  # shared by the seeds of one configuration
    settings: str  # shared by runs that differ only in their code
    code: str
    texts: str


class Parent(TypedDict):
    run: str  # its folder's name
    identity: str
    step: int
    group: NotRequired[str]
    texts: NotRequired[list[str | None]]  # that `init_from` inherits weights from; None: not known


class TrainText(TypedDict):
    sha256: str
    bytes: Size


class Protocol(TypedDict):
    context_tokens: Size | None
    adaptive: NotRequired[bool]  # it learns from the text that it scores


class Environment(TypedDict):
    device_name: str
    threads: int


class Result(TypedDict):
    """Of a finished run. Until then, what is not yet known is None or absent."""

    format_version: int
    status: str  # running, finished, interrupted, diverged or failed
    error: NotRequired[str]
    name: str
    author: str | None
    tags: list[str]
    data: str
    tokenizer: str
    model: str
    seed: int
    is_seeded: NotRequired[bool]
    settings: dict[str, Any]
    unused_settings: NotRequired[list[str]]
    identity: Identity
    parent: NotRequired[Parent | None]  # of a fork, or of a run with `init_from`
    earlier_code: NotRequired[list[str]]  # of a run that was resumed under other code
    parts: NotRequired[list[str]]  # of a mixture
    vocab_size: Size
    parameters: Size
    tokenizer_sha256: str
    train_text: TrainText
    train_tokens: Size | None
    train_seconds: float | None
    train_flops: NotRequired[Annotated[float, Meta(ge=0)] | None]  # of networks' training steps
    steps: NotRequired[Count]
    best_step: NotRequired[Size]
    protocol: Protocol
    environment: Environment
    user_metrics: NotRequired[list[Annotated[str, Meta(pattern=r"^\w+\Z")]]]
    valid: Metrics
    test: Metrics
    checksums: NotRequired[dict[str, int]]


def training_texts(result: Result) -> list[str | None]:
    """The hash of each text that a run's model has learnt from. None stands for an unknown one."""
    own = None if result["train_tokens"] is None else result["train_text"]["sha256"]
    parent = result.get("parent")
    return [*(parent.get("texts", ()) if parent else ()), own]


def outline(job: Job, status: str) -> dict[str, Any]:
    """The fields that a result has from the start."""
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        **job.labels,
        "name": job.name or job.title,
        **{group: job[group].name for group in ("data", "tokenizer", "model")},
        "seed": job.seed,
        **dict.fromkeys(["vocab_size", "parameters", "train_tokens", "train_seconds", *SPLITS]),
        "settings": job.shown_settings(),
        "unused_settings": sorted(job.unused),
    }
