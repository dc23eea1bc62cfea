"""The infinite-width limit: Gram matrices, the delta method and posteriors."""
