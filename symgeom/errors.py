"""The errors that input can cause."""


class SymgeomError(ValueError):
    """Base of every error that input can cause."""


class ReadingError(SymgeomError):
    """The text or expression is not a real function of one number, or is past a size limit."""


class ArgumentError(SymgeomError):
    """An argument is missing, unknown or out of range."""


class AccuracyError(SymgeomError):
    """The value cannot be computed to the promised accuracy."""


class UndefinedError(SymgeomError):
    """The quantity asked for has no value."""
