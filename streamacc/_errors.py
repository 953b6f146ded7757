"""The errors that a user can mend. A window that cannot be estimated is a result, not an error."""


class StreamaccError(Exception):
    """Something that the user can mend; the message says how."""


class ConfigError(StreamaccError):
    """The configuration, or the way that a command was called, is wrong."""


class InputError(StreamaccError, ValueError):
    """A file or an array cannot be understood."""
