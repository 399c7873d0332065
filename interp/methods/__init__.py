"""Token scores, one method a file."""
