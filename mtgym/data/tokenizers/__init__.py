"""Tokenizers: words, subwords, and those of Hugging Face models."""
