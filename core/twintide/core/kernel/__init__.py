"""The vectorised path from raw records to state rows, shared by the stream and the batch layer."""
