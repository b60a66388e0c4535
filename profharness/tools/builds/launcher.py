"""Stands between ninja and a compiler. It tries the quick way, and otherwise becomes torch's own command."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from profharness.tools.builds import headers
from profharness.tools.builds.command import Command, run
from profharness.tools.builds.cuda_file import compile_in_parts
from profharness.tools.builds.declarations import Source, Unsplittable
from profharness.tools.builds.own_errors import is_own_error, preprocessed_headers


def _compile_quickly(command: Command, source: Source, cache: Path) -> None:
    if not headers.includes_torch_first(source):
        raise Unsplittable("it does not start with torch's headers")
    if any("Werror" in word for word in command.words):
        raise Unsplittable("its warnings are errors")
    if command.source.suffix == ".cu":
        compile_in_parts(command, source, cache)
    elif flags := headers.flags_for(source, cache):
        run(*command.words, *flags)
    else:
        raise Unsplittable("it needs all of torch's headers")


def main() -> None:
    """The arguments are the folder of the precompiled headers, and then the command."""
    cache, command = Path(sys.argv[1]), Command(sys.argv[2:])
    try:
        source = Source(command.source.read_text("utf-8"))
        try:
            _compile_quickly(command, source, cache)
            return
        except subprocess.CalledProcessError as failure:
            if is_own_error(failure.output, command.source, source, partial(preprocessed_headers, command, source)):
                print(failure.output, flush=True)
                sys.exit(1)
            raise Unsplittable(failure.output) from None
    except Exception as reason:  # a fault of the quick way must never become the candidate's
        Path(f"{command.output}.why-slow").write_text(f"{reason}\n", "utf-8")
    os.execvp(command.words[0], command.words)
