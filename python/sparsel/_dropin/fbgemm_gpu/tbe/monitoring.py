from typing import Any

from .._lacking import lacking


class TBEStatsReporterConfig:
    def __init__(self, *args: Any, **options: Any) -> None:
        raise lacking("reports of statistics (TBEStatsReporterConfig)")
