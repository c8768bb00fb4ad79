"""Whole models, and the presets that describe them. They predict, and know nothing of training."""
