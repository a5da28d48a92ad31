"""Why a workflow refuses a request. Each message is for the user."""


class NotFound(Exception):
    """There is no such thing in the workspace."""


class Conflict(Exception):
    """What is stored does not allow the change."""


class Invalid(Exception):
    """A parameter cannot be used. The arguments are its name and the cause."""
