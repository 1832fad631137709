"""`python -m dmhmm.tools.cli`, for where the `dmhmm` script is not on the path."""

from dmhmm.tools.cli import main

main()
