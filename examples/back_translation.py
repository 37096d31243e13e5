"""Back-translation: get more out of few pairs, given text in the target language.

    python examples/back_translation.py OUT [STEPS]

It uses the package's generated toy corpus, and pretends that most of it has no German side.
"""

import sys
from pathlib import Path

import keras_unidrop as ud


def main(out: str, steps: str = "2000") -> None:
    files = ud.data.write_toy_corpus(Path(out, "data"))
    german, english = (list(ud.data.read_lines(path)) for path in files["train"])
    few = len(german) // 4
    translator = ud.train(
        Path(out, "run"),
        pairs=(german[:few], english[:few]),
        monolingual_target=english[few:],
        steps=int(steps),
    )
    print(f"BLEU {translator.evaluate(*map(ud.data.read_lines, files['test']))['bleu']:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
