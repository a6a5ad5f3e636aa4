"""The `dataflow-qa` command: one module a subcommand, with no logic of its own."""
