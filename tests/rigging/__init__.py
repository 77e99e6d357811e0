"""What `tests/rig` is made of. It needs only Python's standard library."""


class RigError(Exception):
    """A failure whose message tells the user all that there is to know."""
