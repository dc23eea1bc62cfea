"""Tables of numbers in files, as people save them."""
