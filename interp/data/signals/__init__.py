"""Windows of numeric series: from arrays, from a long table, or generated."""
