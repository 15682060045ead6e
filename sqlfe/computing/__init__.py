"""Computing many formulas into Arrow columns, in steps small enough to stay fast."""
