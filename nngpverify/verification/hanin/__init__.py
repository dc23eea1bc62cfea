"""The claims of Hanin (2021), each held against simulated networks of growing width."""
