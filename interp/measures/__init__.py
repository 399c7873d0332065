"""Agreement, faithfulness and tests of the attention itself."""
