"""Two clinics fit one logistic regression, and each keeps its rows to itself.

Only sums cross between them. Sums over few rows can still give those rows away, so this is no
substitute for secure aggregation. Needs lossd and a running server; in earnest each has its own.
"""

import numpy as np

import lossd

LOSS = "binary_cross_entropy"


class Clinic:
    def __init__(self, client: lossd.Client, patients: int) -> None:
        random = np.random.default_rng(patients)
        self.client, self.x = client, random.normal(size=(patients, 2))
        self.y = self.x @ [1, -2] + random.logistic(size=patients) > 0.5

    def sums(self, point: np.ndarray) -> lossd.Sums:
        model = lossd.Model(intercept=point[0], coefficients=point[1:])
        return self.client.linear_objective(LOSS, model, self.x, self.y)


with lossd.Client() as client:
    north, south = Clinic(client, 800), Clinic(client, 1200)
    point = np.zeros(3)
    for _ in range(8):
        a, b = north.sums(point), south.sums(point)
        point -= np.linalg.solve(a.hessian + b.hessian, a.gradient + b.gradient)
    print("from the sums:", point)

    pooled = client.fit(
        np.vstack([north.x, south.x]), np.append(north.y, south.y), "penalized", loss=LOSS
    )
    print("from all rows:", np.append(pooled.intercept, pooled.coefficients))
