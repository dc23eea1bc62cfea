"""Float64 series and quadrature, for kernels with no usable closed form."""
