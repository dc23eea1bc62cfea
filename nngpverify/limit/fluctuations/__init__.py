"""How the empirical kernel S and the output of a finite network stray from their limit."""
