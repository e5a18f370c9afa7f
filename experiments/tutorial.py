"""Run a tutorial's Python in a folder that holds the public data.

python experiments/tutorial.py docs/tutorials/formulas.md OUT
"""

import os
import re
import shutil
import sys
from pathlib import Path

from common import SHARED

if __name__ == "__main__":
    text, out = Path(sys.argv[1]).read_text(encoding="utf-8"), Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    for file in (SHARED / "data").glob("*.csv"):
        shutil.copyfile(file, out / file.name)
    os.chdir(out)
    names: dict = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(block, names)
