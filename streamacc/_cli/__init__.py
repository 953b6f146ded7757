"""The commands. Each is a module with `add_arguments(parser)` and `main(args, config)`."""
