"""Kernels and undocumented torch operators, each behind a plain function.

Whatever uses an undocumented operator falls back on documented ones if torch rejects the call.
"""
