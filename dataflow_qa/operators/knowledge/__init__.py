"""From documents to clean chunks."""
