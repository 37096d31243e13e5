"""Holds t5-small in our layers against `transformers`: the same text, and the export's speed.

python -m benchmarks.pretrained val.en.gz agreement
python -m benchmarks.pretrained val.en.gz speed
"""

import argparse
import json
from pathlib import Path

import keras_unidrop as ud
from benchmarks.rounds import Result, interleave, ratio, started

_MODEL, _PREFIX = "google-t5/t5-small", "translate English to German: "
_TIMED_LINES = 128


def _entries(translator: ud.Translator, lines: list[str], beam_size: int, work: Path) -> dict:
    (work / "source.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    export = translator.export(work / "export", beam_size=beam_size, check=False)
    job = {"source": str(work / "source.txt"), "one_by_one": False, "beam_size": beam_size}
    job |= {"model": _MODEL, "prefix": _PREFIX, "export": str(export)}
    return {
        "export": ("serving", "export_decoding", job),
        "generate": ("pytorch", "transformers_decoding", job),
    }


def agreement(translator: ud.Translator, lines: list[str], work: Path) -> Result:
    """Counts the greedy translations that equal `generate`'s."""
    found = {"python": translator.translate(lines, beam_size=1)}
    for name, entry in _entries(translator, lines, 1, work).items():
        with started(*entry, work) as system:
            found[name] = system.answer()["outputs"]
    (work / "translations.json").write_text(json.dumps(found))
    theirs = found.pop("generate")
    return {"lines": len(lines), **{k: sum(map(str.__eq__, v, theirs)) for k, v in found.items()}}


def speed(translator: ud.Translator, lines: list[str], work: Path) -> Result:
    """Races the two at a beam of 4, in sentences a second."""
    systems = interleave(_entries(translator, lines[:_TIMED_LINES], 4, work), work, 3, seconds=0)
    for system in systems.values():
        del system["outputs"]
    return {"systems": systems, "ours_over": ratio(systems["export"], systems["generate"])}


def main() -> None:
    parts = {part.__name__: part for part in (agreement, speed)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pretrained", description=__doc__)
    parser.add_argument("source", type=Path, help="English lines")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    translator = ud.Translator.from_pretrained(_MODEL, source_prefix=_PREFIX)
    lines = list(ud.data.read_lines(arguments.source))
    result = parts[arguments.part](translator, lines, arguments.work.resolve())
    print(json.dumps(result))
    path = Path(__file__).parent / "results" / "pretrained.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps({**earlier, arguments.part: result}, indent=1) + "\n")


if __name__ == "__main__":
    main()
