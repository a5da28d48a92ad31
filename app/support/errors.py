"""The error that a command shows as it is."""


class UserError(Exception):
    """Something that the user can mend. The message says what, and needs no traceback."""
