import pytest

import adwhy
from adwhy.simulate.shop import simulate_shop


@pytest.fixture(scope="session")
def shop():
    return simulate_shop()


@pytest.fixture(scope="session")
def recommendations(shop):
    return adwhy.recommend(shop.orders, method="ranker", rating="rating")
