"""The one matcher: whether a need fits on a machine, and on which devices."""
