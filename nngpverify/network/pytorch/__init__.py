"""A PyTorch model as a random finite network. PyTorch itself is never imported."""
