"""Fits Python to a sandbox that has no modules on its disk, no sockets and no threads."""
