"""The second witness: integration of the definition in mpmath and Arb."""
