"""The commands for arrays, tables and folders of images. `hdm.cli.dispatch` chooses between these and `landmarks`."""
