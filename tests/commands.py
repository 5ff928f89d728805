"""Runs several kgrl commands in one process, or in one group of them. Each is a line of JSON in the file given."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from kgrl.launch import is_first_rank
from kgrl_cli.main import app

for line in Path(sys.argv[1]).read_text().splitlines():
    output, *arguments = json.loads(line)
    with Path(output if is_first_rank() else f"{output}.others").open("a") as file, redirect_stdout(file):
        app(arguments, standalone_mode=False)
