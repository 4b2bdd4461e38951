"""Reading the manual's pages, and doing what they say.

| a block of | is |
| --- | --- |
| `sh` | commands, one a line |
| `console` | commands after `$ `, each with what it prints. `...` stands for any text |
| `python` | run, with the names of the page's earlier blocks. One that starts with `# NAME.py` is saved as that file |
| `toml` | saved, under the name in its first line |
| `text` | only shown |
"""

import contextlib
import functools
import io
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from markdown_it import MarkdownIt

from tests.programs import ROOT
from tracer_cli.main import COMMANDS, run, tracer

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# Addresses, step numbers, sizes and times move with the C library, the folder's name and the machine.
_UNSTABLE = re.compile(r"0x[0-9a-f]+|\d{1,3}(,\d{3})+|\d{4,}|[\d.]+ s\b")


class Step(NamedTuple):
    language: str
    text: str
    shown: str = ""


def commands():
    return {name: tracer.get_command(None, name) for name in COMMANDS}


@functools.cache
def tokens_of(page):
    return MarkdownIt("js-default").parse(page.read_text())


def inlines_of(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


def steps_of(page):
    for block in tokens_of(page):
        assert block.type != "code_block", f"{page} has an indented block"
        if block.type != "fence":
            continue
        if block.info == "sh":
            yield from (Step("sh", line) for line in _joined(block.content).splitlines() if line)
        elif block.info == "console":
            for part in re.split(r"(?m)^\$ ", _joined(block.content))[1:]:
                yield Step("sh", *part.split("\n", 1))
        elif block.info == "text":
            assert not re.search(r"(?m)^(\$|tracer|python|make) ", block.content), f"{page} hides a command"
        else:
            assert block.info in ("python", "toml"), f"{page} has a block of no known language"
            yield Step(block.info, block.content)


def _joined(lines):
    return re.sub(r"\\\n\s*", "", lines)


def _words(text):
    return " ".join(_UNSTABLE.sub("N", text).split())


def shows(shown, printed):
    """Whether the page's text is the output, but for its gaps, spacing and unstable numbers."""
    *parts, last = (re.escape(part.strip()) for part in _words(shown).split("..."))
    pattern = "".join(f"(?>.*?{part})" if number else part for number, part in enumerate(parts))  # never backtracks
    return bool(re.fullmatch(f"{pattern}.*{last}" if parts else last, _words(printed)))


def _stream():
    return io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)


def _in_process(words, piped):
    """A process of its own would take a second to start. Returns what it prints, less any messages if that is piped."""
    out = _stream()
    error = _stream() if piped else out
    with open(os.devnull) as nothing, mock.patch.multiple(sys, stdin=nothing, stdout=out, stderr=error, argv=words[1:]):
        if words[0] == "python":
            runpy.run_path(words[1], run_name="__main__")
        else:
            assert run(words[1:]) == 0, error.buffer.getvalue().decode()
    return out.buffer.getvalue()


def _in_shell(line, stdin=b""):
    done = subprocess.run(["bash", "-ec", line], input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout.decode()
    return done.stdout


def run_line(line):
    command, *rest = re.split(r" (?=[|>] )", line, maxsplit=1)
    words = shlex.split(command, comments=True)
    if words[0] == "cd":
        os.chdir(*words[1:])
        return ""
    if words[0] not in ("tracer", "python"):
        return _in_shell(line).decode()
    printed = _in_process(words, piped=bool(rest))
    return (_in_shell(f"cat {rest[0]}", printed) if rest else printed).decode()


def follow(steps, folder, compares):
    names = {}
    with contextlib.chdir(folder):
        for step in steps:
            try:
                if step.language == "sh":
                    printed = run_line(step.text)
                    assert not (compares and step.shown) or shows(step.shown, printed), f"it printed:\n{printed}"
                elif named := re.match(r"# (\S+\.(py|toml))\n", step.text):
                    assert any(named[1] in other.text for other in steps if other != step), "nothing uses this file"
                    Path(named[1]).write_text(step.text)
                else:
                    exec(step.text, names)
            except Exception as error:
                error.add_note(f"in: {step.text}")
                raise
