"""What an analysis measures: one measure a file, behind `protocol.py`."""
