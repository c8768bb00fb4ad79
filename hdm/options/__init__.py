"""Every option, declared once. Estimators, their docstrings and the flags of `hdm train` are derived from these.

Nothing here imports NumPy, so that `hdm --help` is instant.
"""
