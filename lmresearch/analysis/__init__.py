"""Why a run scores as it does: against another run, on minimal pairs, and from the inside."""

lazy from lmresearch.analysis.comparison import compare
lazy from lmresearch.analysis.inspection import merges, neighbours, vocabulary
lazy from lmresearch.analysis.minimal_pairs import pairs
lazy from lmresearch.analysis.ngram_counts import counts

__all__ = ["compare", "counts", "merges", "neighbours", "pairs", "vocabulary"]
