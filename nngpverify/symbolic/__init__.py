"""The first witness: closed forms derived by rules, and certificates that check them."""
