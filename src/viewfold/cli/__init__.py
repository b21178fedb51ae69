"""The ``viewfold`` command. A command's module is imported only when it runs, so that help is quick."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from viewfold import __version__
from viewfold.cli.terminal import complain, notice
from viewfold.errors import ViewfoldError, ViewfoldWarning

# name: (module, summary), in the order of the help page. The function has the command's name.
COMMANDS = {
    "demo": ("demo", "Make example files, fit them, and compare with a baseline."),
    "inspect": ("inspect", "Show how files are read, their overlaps and their labels."),
    "fit": ("fit", "Train on tables; write a model, an embedding and predictions."),
    "predict": ("apply", "Predict for samples that have any of a model's views."),
    "embed": ("apply", "Embed samples that have any of a model's views."),
    "evaluate": ("evaluate", "Cross-validate beside baselines; see what each view is worth."),
    "impute": ("impute", "Fill in absent views and missing cells, with intervals."),
    "cluster": ("cluster", "Group the samples without labels."),
    "match": ("match", "Propose which unlinked rows are the same sample."),
    "score": ("density", "Score how likely each sample is, and whether its views agree."),
    "sample": ("density", "Draw new samples, or the absent views of given ones."),
    "methods": ("methods", "List the published methods and their options."),
}


def _app(arguments: Sequence[str]) -> App:
    app = App(
        name="viewfold",
        help="Learn from several tables about the same things.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=(), json_dict=False, json_list=False),
    )
    for position, (name, (module, summary)) in enumerate(COMMANDS.items()):
        # The summary spares the list of commands an import; a command's own help is its docstring.
        brief = None if name in arguments[:1] else summary
        app.command(f"viewfold.cli.{module}:{name}", name=name, help=brief, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 for bad input, 2 for bad usage, 130 if interrupted."""
    arguments = sys.argv[1:] if arguments is None else arguments
    ranks = int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    if ranks > 1 and "fit" not in arguments[:1]:
        return complain(
            "Only viewfold fit shares its work under torchrun. Run this command on its own.", status=2
        )
    with warnings.catch_warnings():
        warnings.simplefilter("default", ViewfoldWarning)
        warnings.showwarning = lambda message, *_, **__: notice(str(message))
        try:
            command, bound, _ = _app(arguments).parse_args(
                arguments, print_error=False, exit_on_error=False, verbose=False
            )
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
        except CycloptsError as error:
            return complain(f"{error}\nSee viewfold --help, or viewfold COMMAND --help.", status=2)
        except ViewfoldError as error:
            return complain(str(error), status=1)
        except MemoryError:
            return complain(
                "Out of memory. Large views are read from disk if they are .npy or .h5ad.", status=1
            )
        except KeyboardInterrupt:
            return complain("Interrupted. Earlier results are untouched.", status=130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains at exit
            return 141
    return 0


def start() -> int:
    """Run `main` as a process of its own.

    The libraries' objects live as long as it does. Searching them for garbage, while they are imported and
    again at exit, would take a fifth of a short command's time.
    """
    gc.set_threshold(30_000)
    try:
        return main()
    finally:
        gc.freeze()
