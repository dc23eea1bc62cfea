"""Measure how fast a finite network approaches its limit, and judge that by Trevisan's bounds."""
