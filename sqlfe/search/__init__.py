"""The search: a task, a pool of scored formulas, the stages that fill it, and the final selection."""
