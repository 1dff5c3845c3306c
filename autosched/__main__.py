import sys

from autosched.cli.main import main

sys.exit(main())
