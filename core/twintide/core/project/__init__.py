"""A project as the user wrote it."""
