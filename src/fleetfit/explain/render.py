"""The words for what `render` loses and assumes."""

WORDS = {
    "left-out": "left out: {loss}",
    "lost": "lost on the way to {to}: {group}",
    "default-cpus": "states no CPUs; --default-cpus gives it {millis:millis}",
    "default-memory": "states no memory; --default-memory gives it {size:size}",
}
