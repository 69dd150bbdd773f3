"""The errors that are the user's to mend. The command line prints them without a traceback."""


class LeaklabError(Exception):
    """Bad usage or input. The message names the cause."""


class MissingExtraError(LeaklabError):
    """An optional dependency is absent."""

    def __init__(self, purpose: str, package: str, extra: str) -> None:
        super().__init__(
            f"{purpose} needs the package {package}. "
            f'In a clone of leaklab, install it with: pip install ".[{extra}]"'
        )
