"""Column generation, and the methods that build on it."""
