"""`schedule`: machines rented and returned as batch work needs them."""
