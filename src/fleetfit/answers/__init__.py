"""One module or folder for each question that fleetfit answers. Nothing here does I/O."""
