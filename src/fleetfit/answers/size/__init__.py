"""What to ask for, from measured use, and what that saves."""
