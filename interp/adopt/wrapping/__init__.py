"""Runs a user's own nn.Module, after finding out how."""
