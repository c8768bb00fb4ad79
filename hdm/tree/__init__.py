"""The tree, written once for every back end: its shape, the walk through it, and what it is trained on."""
