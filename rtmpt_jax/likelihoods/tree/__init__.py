"""The RT-MPT likelihood: a category and a time, summed over the paths of a tree."""
