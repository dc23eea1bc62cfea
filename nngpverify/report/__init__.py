"""A report as data, and its text, JSON, HTML and plots. It computes nothing."""
