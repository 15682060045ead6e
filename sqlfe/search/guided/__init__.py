"""The Guided stage: look for what the model still gets wrong."""

from sqlfe.search.guided.stage import OPERATORS, Guided

__all__ = ["OPERATORS", "Guided"]
