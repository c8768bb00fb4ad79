"""The commands for photos with landmarks. `hdm.cli.dispatch` chooses between these and `arrays`."""
