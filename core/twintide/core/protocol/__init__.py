"""Every change to the stored state: write new immutable objects, then swap the manifest."""
