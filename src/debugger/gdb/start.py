"""What gdb runs first."""

import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parent))

from warpcheck import commands, containers, frames, listings, printers, session  # noqa: E402

for module in (commands, containers, frames, listings, printers):
    module.register()
session.start(Path(os.environ["WARPCHECK_DEBUG_FOLDER"]), os.environ["WARPCHECK_DEBUG_PROGRAM"])
