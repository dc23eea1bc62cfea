"""Bayesian posteriors of the Gaussian process limit, and of the finite network."""
