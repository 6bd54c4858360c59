"""`python -m robotlb`."""

from robotlb.cli.main import main

main(prog_name="robotlb")
