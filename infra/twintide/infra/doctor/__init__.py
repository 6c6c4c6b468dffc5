"""`twintide doctor`: a module for each system that a profile can use. No check leaves anything behind."""
