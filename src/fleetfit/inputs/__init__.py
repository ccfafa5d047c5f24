"""Finding files, telling their formats, and the flags that edit what they say."""
