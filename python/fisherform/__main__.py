from ._command.cli import main

raise SystemExit(main())
