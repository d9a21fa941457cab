"""Ranking runs, with intervals: as tables in several formats, as a page, and as figures."""

from lmresearch.leaderboard.boards import Board, Leaderboard, rank
from lmresearch.leaderboard.formats import Format, render
lazy from lmresearch.leaderboard.plots import plot

__all__ = ["Board", "Format", "Leaderboard", "plot", "rank", "render"]
