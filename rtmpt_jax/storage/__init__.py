"""The file formats of fits and checkpoints, and migrations from earlier ones. docs/files.md."""
