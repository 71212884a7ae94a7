import sys

from annolint.cli import main

sys.exit(main())
