_SLOWEST = ("test_dvc.py", "test_faults.py", "test_leaks.py", "test_browser.py")


def pytest_configure(config):
    # xdist would hand out the files with the fewest tests last, and leave one worker alone with the slowest.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (*_SLOWEST, item.path.name).index(item.path.name))
