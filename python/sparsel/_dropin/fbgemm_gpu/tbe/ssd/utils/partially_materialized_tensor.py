from ...._lacking import KeyValueOnly


class PartiallyMaterializedTensor(KeyValueOnly):
    pass
