"""Writes correct C programs from seeds, and tries the argument check on them.

A program passes a path and a mode through a chain of steps to chmod. `program.py` writes it,
`trial.py` runs it with and without changes to its memory, and `tally.py` adds up the outcomes.
"""
