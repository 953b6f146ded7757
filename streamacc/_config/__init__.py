"""The configuration: its keys and defaults, and strict checking of what a user wrote."""
