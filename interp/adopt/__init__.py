"""Other people's models: importing, inspecting and wrapping."""
