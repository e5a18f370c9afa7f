"""The command line: options in, one API call, text and an exit status out."""
