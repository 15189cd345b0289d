"""Table-batched embeddings: their settings, and the kinds that we lack."""
