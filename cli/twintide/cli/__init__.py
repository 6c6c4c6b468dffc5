"""The `twintide` command."""
