import pytest

from .writer import Writer


@pytest.fixture
def start_writer(tmp_path):
    writers = []

    def start(**options):
        writers.append(Writer(tmp_path / "home" / "state.db", **options))
        return writers[-1]

    yield start
    for writer in writers:
        writer.kill()
