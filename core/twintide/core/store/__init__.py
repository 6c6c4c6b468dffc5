"""Where tiles, parts and the manifest are kept: HBase, or SQLite on the embedded default."""
