"""How often `cloze` and `correct` restore held-out lines that a seeded script has damaged."""

import argparse
import random
import re
from collections import Counter

from harness import header, row

import lmresearch

WORD = re.compile(r"(?<!\S)[^\W\d_]+(?!\S)")
KINDS = "clean", "replaced", "inserted", "dropped", "swapped", "misspelt"


def damaged(line: str, kind: str, words: list[str], pick: random.Random) -> str:
    spans = [*WORD.finditer(line)]
    i = pick.randrange(len(spans) - 1)
    this, following = spans[i], spans[i + 1]
    before, word, after = line[: this.start()], this[0], line[this.end() :]
    at, between = pick.randrange(len(word)), line[this.end() : following.start()]
    return {
        "clean": line,
        "gap": f"{before}___{after}",
        "replaced": before + pick.choice(words) + after,
        "inserted": f"{before}{pick.choice(words)} {word}{after}",
        "dropped": before + after[1:],
        "swapped": before + following[0] + between + word + line[following.end() :],
        "misspelt": before + word[:at] + pick.choice(pick.choice(words)) + word[at + 1 :] + after,
    }[kind]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--lines", type=int, default=100)
    options = parser.parse_args()
    header("Run", "Cloze, first", "In the first 10", *(f"Correct, {kind}" for kind in KINDS))
    for run in map(lmresearch.load, options.runs):
        text, pick, right = (
            str(run.corpus_text(options.split).data, "utf-8"),
            random.Random(0),
            Counter(),
        )
        usable = [line for line in text.split("\n") if 5 <= len(WORD.findall(line)) <= 30]
        lines, words = pick.sample(usable, min(options.lines, len(usable))), WORD.findall(text)
        for line in lines:
            filled = [record["text"] for record in run.cloze(damaged(line, "gap", words, pick))]
            right.update(first=filled[0] == line, ten=line in filled)
            for kind in KINDS:
                while (wrong := damaged(line, kind, words, pick)) == line and kind != "clean":
                    pass
                right[kind] += run.correct(wrong)[0]["text"] == line
        row(
            run.result["name"],
            *(f"{right[key] / len(lines):.0%}" for key in ("first", "ten", *KINDS)),
        )
