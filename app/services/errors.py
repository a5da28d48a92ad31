"""Why a service refuses a request. The message is for people, and `code` is for programs."""


class Refusal(Exception):
    """Each kind has a `code` from the table in docs/reference/tasks.md."""

    code: str


class NotAllowed(Refusal):
    """The caller may not do this."""

    code = "forbidden"


class NotFound(Refusal):
    """There is no such thing in the workspace."""

    code = "not_found"


class Conflict(Refusal):
    """What is stored does not allow the change."""

    code = "conflict"


class Invalid(Refusal):
    """A parameter cannot be used."""

    code = "invalid"

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(field, cause)
        self.field, self.cause = field, cause


class RateLimited(Refusal):
    """The token has used up an allowance, and enough of it is back after `seconds`."""

    code = "rate_limited"

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds
