"""Decoding, pictures, text encoders, the language model and the demo model."""
