"""Projects, the SQL compiler, the kernel, the commit protocol and the stores. Nothing here needs a JVM."""
