"""What the stream and the batch layer both need from Spark."""
