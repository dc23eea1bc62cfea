"""Generated Gram layers for the built-in activations, so that using them needs no SymPy.

`python -m nngpverify.codegen.regenerate` writes the modules here, and a test compares them.
"""
