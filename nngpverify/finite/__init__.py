"""The third witness: simulated networks of finite width."""
