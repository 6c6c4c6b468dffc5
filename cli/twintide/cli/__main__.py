"""`python -m twintide.cli`."""

from twintide.cli.main import main

main()
