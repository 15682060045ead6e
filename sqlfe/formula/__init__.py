"""Formulas as immutable, typed values, with their operators, wording and rule of time. No data."""
