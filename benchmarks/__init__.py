"""Twintide measured against its peers, on one workload with checked answers."""
