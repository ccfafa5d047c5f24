"""What is for sale, and what of it is usable: narrowing, overhead and rates."""
