"""Errors that are shown as one message. The type says whose fault it was."""


class SatbriefError(Exception):
    """An input or a check failed. Exit status 1."""


class UsageError(SatbriefError):
    """The command line or the settings are wrong. Exit status 2."""
