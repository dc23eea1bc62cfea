"""Source for an expectation with no closed form: iterated quadrature on a measured range."""
