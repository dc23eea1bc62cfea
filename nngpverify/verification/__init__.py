"""The judge: it holds the witnesses against each other and gives a verdict."""
