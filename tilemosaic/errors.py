"""The errors that a user can mend."""


class InputError(ValueError):
    """The input or the options are wrong. The message names the file, the cause and the remedy."""


class NoSpaceError(OSError):
    """The disk filled up. The store resumes once there is room."""
