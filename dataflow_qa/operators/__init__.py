"""One operator a file, by family, with its prompts beside it."""
