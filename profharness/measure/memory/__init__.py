"""Finding reads and writes outside a step's own tensors."""
