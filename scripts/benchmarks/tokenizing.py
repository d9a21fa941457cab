"""Tokenizers beside gigatoken, sentencepiece and Hugging Face tokenizers.

Each is timed in a process of its own, from the file to the ids, after one small warm-up job.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

SIZE = 16_000


def ours(kind: str):
    def job(path: Path, pattern: str):
        from lmresearch import tokenizers
        from lmresearch.corpus import Text
        from lmresearch.support.machine import keep_freed_memory, parallel_map

        keep_freed_memory()
        tokenizer = tokenizers.BPE(SIZE) if kind == "BPE" else getattr(tokenizers, kind)()
        tokenizer.fit(text := Text(path.read_bytes()))
        for _ in parallel_map(tokenizer.analyse, text.blocks()):
            pass
        return lambda text: len(tokenizer.encode(text))

    return job


def byte_level_file(vocabulary: dict, merges: list) -> str:
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    visible = {byte: 256 + i for i, byte in enumerate(hidden)}

    def name(token: bytes) -> str:
        return token.decode("latin-1").translate(visible)

    model = {"type": "BPE", "vocab": {name(token): i for i, token in vocabulary.items()}}
    model["merges"] = [[*map(name, pair)] for pair in merges]
    splitter = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    return json.dumps(
        {"added_tokens": [], "pre_tokenizer": splitter, "decoder": splitter, "model": model}
    )


def gigatoken(path: Path, pattern: str):
    import gigatoken

    data = path.read_bytes()
    tokenizer = gigatoken.Tokenizer.from_json(byte_level_file(*gigatoken.train_bpe(data, SIZE, [])))
    tokenizer.encode_batch([data[i : i + 2**20] for i in range(0, len(data), 2**20)])
    return lambda text: len(tokenizer.encode(text))


def sentencepiece(path: Path, pattern: str):
    import sentencepiece

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "vocab_size": SIZE,
            "model_type": "bpe",
            "hard_vocab_limit": False,
            "minloglevel": 2,
        }
        sentencepiece.SentencePieceTrainer.train(input=path, model_prefix=f"{folder}/m", **settings)
        tokenizer = sentencepiece.SentencePieceProcessor(f"{folder}/m.model")
    tokenizer.encode(path.read_text().split("\n"))
    return lambda text: sum(len(ids) + 1 for ids in tokenizer.encode(text.splitlines()))


def huggingface(path: Path, pattern: str):
    """With our pre-tokenization, so that compression can be compared."""
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

    tokenizer, as_bytes = Tokenizer(models.BPE()), pre_tokenizers.ByteLevel(False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes]
    )
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE, initial_alphabet=as_bytes.alphabet(), show_progress=False
    )
    tokenizer.train([str(path)], trainer)
    tokenizer.encode_batch_fast(path.read_text().splitlines(keepends=True))
    return lambda text: len(tokenizer.encode(text).ids)


JOBS = {"bpe": ours("BPE"), "word": ours("Word"), "char": ours("Char")}
PEERS = {"gigatoken": gigatoken, "sentencepiece": sentencepiece, "tokenizers": huggingface}


def worker(name: str, train: str, test: str, pattern: str) -> None:
    job = (JOBS | PEERS)[name]
    job(Path(__file__), pattern)
    began = time.perf_counter()
    count = job(Path(train), pattern)
    print("seconds", time.perf_counter() - began, "tokens", count(Path(test).read_text()))


def main() -> None:
    from harness import header, row, timed

    from lmresearch.tokenizers.bpe import WORD_PATTERN

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="one that has the peers, tokenizers<1")
    parser.add_argument(
        "--corpus", type=Path, nargs="+", required=True, help="with train, test.txt"
    )
    options = parser.parse_args()

    def measure(name: str, train: Path, test: Path, repeats: int) -> tuple[float, float]:
        python = options.peer_python if name in PEERS else sys.executable
        runs = [
            timed([python, __file__, "worker", name, train, test, WORD_PATTERN])
            for _ in range(repeats)
        ]
        return sorted(run.number(r"seconds (\S+)") for run in runs)[repeats // 2], runs[0].number(
            r"tokens (\S+)"
        )

    for corpus in options.corpus:
        train, test = corpus / "train.txt", corpus / "test.txt"
        data = train.read_bytes()
        header(
            f"{corpus.name}, {len(data) / 1e6:.0f} MB",
            "Fit and encode",
            "MB/s",
            "Bytes a token",
            "Against a tenth",
        )
        with tempfile.NamedTemporaryFile() as tenth:
            Path(tenth.name).write_bytes(data[: data.index(b"\n", len(data) // 10) + 1])
            for name in JOBS | PEERS:
                seconds, tokens = measure(
                    name, train, test, 3 if name in (*JOBS, "gigatoken") else 1
                )
                growth = (
                    f"{seconds / measure(name, tenth.name, test, 3)[0]:.1f}x"
                    if name in JOBS
                    else ""
                )
                speed, density = len(data) / 1e6 / seconds, test.stat().st_size / tokens
                row(name, f"{seconds:.2f} s", f"{speed:.0f}", f"{density:.4f}", growth)


if __name__ == "__main__":
    worker(*sys.argv[2:]) if sys.argv[1:2] == ["worker"] else main()
