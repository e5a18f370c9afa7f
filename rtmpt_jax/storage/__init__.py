"""The file formats of fits and checkpoints, and the migration from version 1. docs/files.md."""
