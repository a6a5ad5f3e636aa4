"""Pure functions on text: sentences, spans, tokens, language, personal data."""
