"""The kinds of process time in a tree model, one to a file."""
