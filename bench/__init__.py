"""The benchmark: the installed operator in the sandbox, measured against its targets."""
