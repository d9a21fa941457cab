"""Ranking runs."""
