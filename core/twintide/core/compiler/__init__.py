"""From a view's SQL to its plan."""
