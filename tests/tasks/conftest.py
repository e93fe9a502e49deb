from tests.compare.conftest import compare, models

__all__ = ["compare", "models"]
