import sys

from meshplan_cli.main import main

sys.exit(main())
