def pytest_configure(config):
    config.addinivalue_line("markers", "launchers: in tests/launchers (set by ../conftest.py)")
