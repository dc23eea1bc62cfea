"""The limit when the first layer is not Gaussian, and so not universal (Hanin 2021, 1.8)."""
