"""Checks what was assumed about a wrapped module, on the user's own inputs."""
