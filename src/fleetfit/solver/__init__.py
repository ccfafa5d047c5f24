"""Bin packing with priced bins. Arrays go in, and a fleet and a lower bound come out."""
