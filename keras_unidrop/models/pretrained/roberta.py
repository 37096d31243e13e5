"""RoBERTa (Liu et al., 2019), and XLM-RoBERTa and CamemBERT, which have its layout."""

from keras_unidrop.models.pretrained.bert import BertConverter


class RobertaConverter(BertConverter):
    """BERT, except that positions count from the id after the padding's."""

    prefix = "roberta."

    def first_position(self) -> int:
        padding = self.config.get("pad_token_id")
        return (1 if padding is None else padding) + 1
