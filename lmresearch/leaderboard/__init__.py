"""Ranking runs, with intervals, in several formats."""

from lmresearch.leaderboard.boards import Board, Leaderboard, rank
from lmresearch.leaderboard.formats import Format, render

__all__ = ["Board", "Format", "Leaderboard", "rank", "render"]
