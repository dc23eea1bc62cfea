"""The public networks: small faces over the limit."""
