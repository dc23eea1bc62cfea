"""Plumbing for speed: worker threads, and a cache of compiled loops."""
