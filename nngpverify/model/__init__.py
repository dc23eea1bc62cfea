"""Definitions that every witness shares: activations, networks, points and errors.

Nothing here knows a kernel.
"""
