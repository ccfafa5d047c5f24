"""Ways to find and improve fleets without a linear program over patterns."""
