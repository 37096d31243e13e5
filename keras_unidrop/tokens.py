"""The token ids that the tokenizer, the pipeline, the models and the search agree on."""

PAD_ID = 0
UNKNOWN_ID = 1
START_ID = 2
END_ID = 3

# Word dropout leaves these alone.
PROTECTED_IDS = (PAD_ID, START_ID, END_ID)
