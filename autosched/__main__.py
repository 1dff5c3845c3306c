"""`python -m autosched`"""

import os
import sys

# Python puts the working folder first, where a stray numpy.py would be imported. The `autosched` command does not.
if not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
    del sys.path[0]

from autosched.cli.main import main

raise SystemExit(main())
