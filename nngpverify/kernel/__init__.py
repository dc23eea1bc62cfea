"""The public Kernel: a small face over derivation, evaluation and code generation."""
