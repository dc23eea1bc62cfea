"""The limit of the generalised architecture: K' = Cb o o^T + (Cw / B) sum_b P_b T(K) P_b^T."""
