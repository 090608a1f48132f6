"""The only part of the models that imports torch."""
