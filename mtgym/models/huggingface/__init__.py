"""Hugging Face models. transformers is imported only when one is opened."""
