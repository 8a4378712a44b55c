from tfrkit.tools.cli import main

raise SystemExit(main())
