from ..._lacking import KeyValueOnly


class KVEmbeddingInference(KeyValueOnly):
    pass
