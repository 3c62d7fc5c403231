"""`python -m satcore` is the `satcore` command."""

from satcore.cli import main

if __name__ == "__main__":
    main()
