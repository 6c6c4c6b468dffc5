"""What Twintide is measured beside."""
