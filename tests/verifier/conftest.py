import pytest

import roe

from support import KEY, adapted, population


@pytest.fixture(scope="session")
def point():
    return adapted(population(60))


@pytest.fixture(scope="session")
def voices():
    """Embeddings by speaker and recording, of other people than the point's."""
    return population(60, seed=3).embeddings.reshape(60, 8, -1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "users.db"


@pytest.fixture
def users(point, voices, path):
    """A verifier in a file, with the users "0" to "4"."""
    with roe.Verifier(KEY, point, path=path) as users:
        for number in range(5):
            users.enroll(str(number), voices[number, :2])
        yield users
