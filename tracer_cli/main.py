"""The `tracer` command: finds the subcommand, and turns errors into messages and exit statuses."""

import gc
import importlib
import io
import os
import signal
import sys

import click
from click.shell_completion import shell_complete

from tracer.errors import BadInput, Failure
from tracer.garbage import collect_seldom
from tracer_cli.terminal import examples, say, silence

# Each is a module of `tracer_cli.commands` with a `command`, which imports what is slow only when it runs.
COMMANDS = [
    "record",
    "show",
    "maps",
    "inject",
    "diff",
    "plan",
    "campaign",
    "control",
    "export",
    "report",
    "graph",
    "detectors",
    "study",
    "compare",
    "drive",
    "races",
]
BAD_INPUT, FAILURE, INTERRUPTED = 2, 3, 130
_COMPLETE = "_TRACER_COMPLETE"  # how a shell asks click for its script, or for completions


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"tracer_cli.commands.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(
    cls=Commands,
    epilog=examples("tracer record --help"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="fault-tracer")
def tracer() -> None:
    """Inject faults into an unmodified executable, and see where the errors go."""


def _fail(message: object, status: int) -> int:
    say(f"tracer: {message}")
    return status


def run(arguments: list[str]) -> int:
    try:
        if request := os.environ.get(_COMPLETE):
            if shell_complete(tracer, {}, "tracer", _COMPLETE, request):
                raise BadInput(f"{_COMPLETE} is bash_source, zsh_source or fish_source, not {request}")
            return 0
        with tracer.make_context("tracer", arguments) as context:
            tracer.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    except BadInput as error:
        return _fail(error, BAD_INPUT)
    except BrokenPipeError:
        silence(sys.stdout)
    except (Failure, OSError, MemoryError) as error:
        return _fail(error, FAILURE)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except Exception:
        sys.excepthook(*sys.exc_info())
        return _fail("this is a bug in tracer: please report it, with the lines above", FAILURE)
    return 0


def main() -> None:
    # Start-up is most of a short command. Threads for linear algebra, and collecting among imports, only add to it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(write_through=False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
