"""The command line: a thin front end to the library."""

from nngpverify.cli.app import main

__all__ = ["main"]
