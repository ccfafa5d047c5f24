"""Placing work on machines that the user owns: `place`, and the `Allocator` beneath it."""
