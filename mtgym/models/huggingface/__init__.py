"""Hugging Face encoder-decoders. transformers is imported only when one is opened."""
