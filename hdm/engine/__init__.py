"""Layers, networks, their parameters and the optimisers. Nothing here knows about trees."""
