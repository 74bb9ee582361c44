"""One exception for each exit code of the program."""


class LakefeedError(Exception):
    """The program failed. Raised as it is only if that was killed, when `exit_code` is minus the signal's number."""

    exit_code = 1


class InternalError(LakefeedError):
    """A bug."""

    exit_code = 1


class ConfigError(LakefeedError):
    """The call or the pipeline must be fixed."""

    exit_code = 2


class UnavailableError(LakefeedError):
    """Storage or a catalog is unavailable. Worth a retry."""

    exit_code = 3


class DataError(LakefeedError):
    """The data or the stored progress needs a person."""

    exit_code = 4


class SupersededError(LakefeedError):
    """Another run of the pipeline took over."""

    exit_code = 5


def error_for(exit_code: int, message: str) -> LakefeedError:
    kinds = (InternalError, ConfigError, UnavailableError, DataError, SupersededError)
    error = next((kind for kind in kinds if kind.exit_code == exit_code), LakefeedError)(message)
    error.exit_code = exit_code
    return error
