"""What is stored: the manifest, and the immutable parts and tiles that it names."""
