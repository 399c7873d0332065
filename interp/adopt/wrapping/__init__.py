"""Makes a model of the user's own module. docs/architecture.md has a map of this folder."""
