from ..._lacking import KeyValueOnly


class SSDTableBatchedEmbeddingBags(KeyValueOnly):
    pass
