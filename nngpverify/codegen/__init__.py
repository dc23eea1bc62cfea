"""From a derived expression to a stable form, and from that to source code."""
