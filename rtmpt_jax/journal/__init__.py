"""Numbers, words and tables as a journal prints them."""
