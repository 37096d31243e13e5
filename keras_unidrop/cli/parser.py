"""The commands and their flags. Nothing here loads TensorFlow."""

import argparse
from functools import partial

from keras_unidrop.cli import classification_flags, data_flags, translation_flags
from keras_unidrop.cli.training_flags import add_ablation_flags, add_run_flags
from keras_unidrop.version import __version__

_RUN_A_MODEL = ("translate", "classify", "evaluate")


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser."""
    parser = argparse.ArgumentParser(
        prog="keras-unidrop", description="Train, run and export Transformers with UniDrop."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, summary in (
        ("demo", _demo, "train a small translator with and without UniDrop, and export it"),
        ("train", partial(add_run_flags, "translator"), "train a translator, or resume its run"),
        ("translate", translation_flags.add_translate, "translate the lines of standard input"),
        (
            "train-classifier",
            partial(add_run_flags, "classifier"),
            "train a classifier, or resume its run",
        ),
        ("classify", classification_flags.add_classify, "label the lines of standard input"),
        ("evaluate", _evaluate, "score a translator or a classifier"),
        ("export", _export, "write a SavedModel for TF Serving, or a CTranslate2 model"),
        ("ablate", _ablate, "find out which dropouts help on some data, and at which rates"),
    ):
        # An abbreviation that works today would break when a later release adds a flag.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in _RUN_A_MODEL:
            others = "" if name == "classify" else ", or a Hugging Face translator"
            command.add_argument(
                "model", metavar="MODEL", help=f"a run folder or an export{others}"
            )
        add_flags(command)
        command.add_argument(
            "--verbose", action="store_true", help="show TensorFlow's log and tracebacks"
        )
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="default: unidrop-demo-DATASET")
    parser.add_argument(
        "--dataset",
        choices=("toy", "multi30k"),
        default="toy",
        help="a generated corpus (the default), or real image captions",
    )
    parser.add_argument("--data-dir", metavar="DIR", help="Multi30k's files, instead of a download")
    parser.add_argument("--minutes", type=float, metavar="M", help="how long to train each model")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    data_flags.add_evaluation_data(parser)
    translation_flags.add_evaluate(parser.add_argument_group("a translator: BLEU and chrF"))
    classification_flags.add_evaluate(
        parser.add_argument_group("a classifier: accuracy, F1 and Matthews, or correlations")
    )


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a Hugging Face translator")
    parser.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        help="gets the next DIR/<version>/, or for ctranslate2 is the new folder",
    )
    parser.add_argument(
        "--format",
        metavar="NAME",
        default="saved_model",
        help="saved_model (the default) or ctranslate2",
    )
    parser.add_argument("--quantization", metavar="NAME", help="int8, for ctranslate2")
    parser.add_argument("--no-check", action="store_true", help="keep the export without trying it")

    flags = parser.add_argument_group("pruning")
    for stack in ("encoder", "decoder"):
        flags.add_argument(
            f"--{stack}-layers", nargs="+", type=int, metavar="N", help="those to keep, from 0"
        )

    translation_flags.add_export(parser.add_argument_group("a translator's search"))
    classification_flags.add_export(parser.add_argument_group("a classifier"))


def _ablate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="for the runs and the report")

    flags = parser.add_argument_group("what to compare")
    flags.add_argument(
        "--study",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="compare (the default), tuned, add, remove, features, structure, consistency",
    )
    flags.add_argument(
        "--sweep",
        nargs="+",
        action="extend",
        type=_sweep,
        metavar="RATE[=V,V]",
        help="vary feature, structure, data or one rate, such as qkv=0,0.1,0.2",
    )
    flags.add_argument(
        "--residuals", nargs="+", type=float, metavar="R", help="the rates that `tuned` tries"
    )
    flags.add_argument(
        "--seeds", nargs="+", type=int, default=[1, 2, 3], metavar="N", help="default: 1 2 3"
    )
    flags.add_argument("--jobs", type=int, metavar="N", help="runs at once (default: one a core)")
    flags.add_argument(
        "--task", choices=("translation", "classification"), help="if the other flags fit both"
    )

    data_flags.add_test_data(parser)
    add_ablation_flags(parser)


def _sweep(text: str) -> tuple[str, list[float] | None]:
    rate, equals, values = text.partition("=")
    try:
        return rate, [float(value) for value in values.split(",")] if equals else None
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like feature=0,0.1,0.2") from None
