"""What every stage works with: formulas' prices, their evaluator, the pool that holds them, and the judge."""
