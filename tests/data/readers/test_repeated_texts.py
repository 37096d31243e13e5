from pathlib import Path

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list


def test_no_held_out_text_of_a_file_with_repeats_is_in_training():
    examples = ud.data.read_labelled(Path(__file__).parent / "inputs" / "repeated_texts.csv")
    parts = ud.data.stratified_split(examples)
    train, valid = ({texts for texts, _ in as_list(part)} for part in parts)
    assert valid and train.isdisjoint(valid)
