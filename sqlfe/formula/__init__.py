"""Formulas as immutable, typed values, with their operators, prices and names. No data."""
