"""Judging a model of arrays or tables: its scores beside their baselines, and the samples that it has seen."""
