"""Each smoother as its definition reads, on dictionaries."""

from collections import Counter, defaultdict
from functools import cache

EOS = 0


def history_of(before, order, across_lines):
    before = [EOS, *before]
    if not across_lines:
        before = before[len(before) - 1 - before[::-1].index(EOS) :]
    return tuple(before[max(0, len(before) - order + 1) :]) if order > 1 else ()


def slow_model(name, settings, tokens, order, size, across_lines):
    raw = defaultdict(Counter)
    for t, word in enumerate(tokens):
        history = history_of(tokens[:t], order, across_lines)
        for start in range(len(history) + 1):
            raw[history[start:]][word] += 1

    def counts(history):
        seen = raw.get(history, {})
        if "kneser_ney" not in name or len(history) == order - 1:
            return seen
        before = [raw.get((token, *history), {}) for token in range(size)]
        return {w: sum(w in after for after in before) or seen[w] for w in seen}

    def setting(key, n):
        return settings[key][n] if isinstance(settings[key], list) else settings[key]

    @cache
    def p(word, history):
        seen, n = counts(history), len(history)
        c, total = seen.get(word, 0), sum(seen.values())

        def below(word):
            return p(word, history[1:]) if history else 1 / size

        if name in ("add_k", "add_one"):
            whole = n == order - 1 or (history[0] == EOS and not across_lines)
            return (c + settings["k"]) / (total + settings["k"] * size) if whole else 1 / size
        if not total:
            return below(word)
        if name == "mle":
            return c / total
        if name == "interpolation":
            suffixes = [raw[history[n - i :]] for i in range(n + 1)]
            shares = [1 / size] + [after[word] / after.total() for after in suffixes]
            weights = settings["weights"][: n + 2]
            return sum(w * q for w, q in zip(weights, shares, strict=True)) / sum(weights)
        if name == "jelinek_mercer":
            return setting("weight", n) * c / total + (1 - setting("weight", n)) * below(word)
        if name == "witten_bell":
            return (c + len(seen) * below(word)) / (total + len(seen))
        if name == "katz":
            if len(seen) == size:
                return c / total
            ratio = dict(enumerate(setting("ratios", n), 1))
            kept = {w: count * ratio.get(count, 1) for w, count in seen.items()}
            total += sum(kept.values()) == total
            if c:
                return kept[word] / total
            unseen = sum(below(w) for w in range(size) if w not in seen)
            return (1 - sum(kept.values()) / total) * below(word) / unseen
        three = setting("discounts", n) if "modified" in name else [setting("discount", n)] * 3
        taken = {w: three[min(count, 3) - 1] for w, count in seen.items()}
        return (c - taken.get(word, 0) + sum(taken.values()) * below(word)) / total

    return lambda word, before: p(word, history_of(before, order, across_lines))
