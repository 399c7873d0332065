"""Data sets, tables, tokenizers, vocabularies and word vectors."""
