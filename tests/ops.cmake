# The harness that holds every op to its definition.
