"""Judge a user's formula or code for a kernel, and say what is wrong with it."""
