"""`rushlight autoprof`: the speed of every operator beside PyTorch's.

A peer's Python loads this package by its path, and has no Rushlight. So this file imports nothing, and `case`, `inputs`
and `trial` import only NumPy and each other.
"""
