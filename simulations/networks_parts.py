"""The table that networks.toml names."""

import digits
import numpy as np
import pandas as pd


def transforms():
    """For each way of training, the mean and range over its networks of the CGF and the rate."""
    points = {"cgf": np.geomspace(0.01, 100, 16), "rate": np.geomspace(0.002, 0.05, 16)}
    tables = []
    for name, world, _ in digits.trained():
        for quantity, at in points.items():
            values = getattr(world.law, quantity)(at[:, None])
            columns = {"training": name, "quantity": quantity, "at": at, "value": values.mean(1)}
            tables.append(pd.DataFrame(columns | {"lower": values.min(1), "upper": values.max(1)}))
    return pd.concat(tables)
