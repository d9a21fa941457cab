"""Ranking runs, with intervals: as tables in several formats, as a page, and as figures."""

from lmresearch.leaderboard.boards import Board, Leaderboard
from lmresearch.leaderboard.formats import Format, render
from lmresearch.leaderboard.ranking import rank
lazy from lmresearch.leaderboard.plots import plot

__all__ = ["Board", "Format", "Leaderboard", "plot", "rank", "render"]
