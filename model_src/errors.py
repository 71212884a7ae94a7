"""The one error that the command line turns into a message and exit code 2."""


class ModelError(ValueError):
    """A configuration, checkpoint, input or argument that cannot be used."""
