"""RoBERTa (Liu et al., 2019), and XLM-RoBERTa and CamemBERT, which have its layout."""

from keras_unidrop.models.pretrained.bert import BertConverter


class RobertaConverter(BertConverter):
    """BERT, except that positions count from the id after the padding's."""

    prefix = "roberta."

    def first_position(self) -> int:
        return self.config.get("pad_token_id", 1) + 1
