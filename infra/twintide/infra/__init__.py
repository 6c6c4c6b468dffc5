"""Java programs for this machine: pinned jars, and a local Kafka and HBase."""
