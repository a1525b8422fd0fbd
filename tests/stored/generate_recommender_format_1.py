"""Write the recommenders of format 1 and their expected lists. Runs only while that is the current version."""

from pathlib import Path

import adwhy
from adwhy.models.model_directory import RECOMMENDER_FORMAT
from adwhy.simulate.shop import simulate_shop

OPTIONS_BY_NAME = {"ranker": {"rating": "rating"}, "sine": {"interests": 2, "long_tail": 0.1}}

if __name__ == "__main__":
    assert RECOMMENDER_FORMAT.version == 1
    directory = Path(__file__).parent / "recommenders" / "1"
    directory.mkdir(parents=True)
    orders = simulate_shop(customers=200, items=16, categories=2).orders.drop("review")
    orders.filter(orders["customer_id"] < "C700008").write_csv(directory / "orders.csv")
    for name, options in OPTIONS_BY_NAME.items():
        adwhy.recommend(orders, method=name, **options).model.save(directory / name)
        table = adwhy.load(directory / name).recommend(directory / "orders.csv", count=3).table
        table.write_csv(directory / f"{name}.csv")
