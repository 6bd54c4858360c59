"""Records and rules with no I/O, threads or clock."""
