"""The functions that `interp` exports."""
