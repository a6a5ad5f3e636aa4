"""The roles that operators need filled, each by an LLM or by a small embedded model."""
