"""Where records and reference data come from: files and Kafka."""
