"""OpenNMT-tf's Transformer in the job's size, with one table for embeddings and logits."""

from typing import Any

import opennmt
from turns import JOB


def build(vocabulary: str, params: dict[str, Any], **options: Any) -> opennmt.models.Model:
    """Returns the model. Its attention and feed-forward dropouts stay at their default of 0.1."""
    model = opennmt.models.Transformer(
        num_layers=(JOB["num_encoder_layers"], JOB["num_decoder_layers"]),
        num_units=JOB["hidden_dim"],
        num_heads=JOB["num_heads"],
        ffn_inner_dim=JOB["intermediate_dim"],
        pre_norm=JOB["normalize_first"],
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
        output_layer_bias=False,
        **options,
    )
    data = {
        "source_vocabulary": vocabulary,
        "target_vocabulary": vocabulary,
        "source_sequence_controls": {"start": False, "end": True},
    }
    model.initialize(data, params=params)
    return model
