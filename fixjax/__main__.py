import sys

from fixjax.cli import main

sys.exit(main())
