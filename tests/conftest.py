import gc


def pytest_collection_finish():
    """Thousands of tests and their modules live to the end, so the collector can pass them over."""
    gc.freeze()
    gc.set_threshold(100_000)
