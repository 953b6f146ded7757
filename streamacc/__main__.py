"""Makes `python -m streamacc` the same as `streamacc`."""

import sys

from streamacc._cli.main import main

sys.exit(main())
