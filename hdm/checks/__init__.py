"""Checking gradients: against finite differences, between back ends, and against the paper's formulas."""
