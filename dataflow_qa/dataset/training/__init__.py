"""Fine-tuning on the pairs of a run: a context filter, a generator, and the QA filter's reader."""
