"""Collectors: they run beside the data, and bring it to a source's topic or landing folder."""
