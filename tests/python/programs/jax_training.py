"""A training step, a convolution and some linear algebra, on JAX's default device and on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np


def loss(weights, x, y):
    return jnp.mean((jnp.tanh(x @ weights[0] + weights[1]) @ weights[2] - y) ** 2)


@jax.jit
def step(weights, x, y):
    value, gradients = jax.value_and_grad(loss)(weights, x, y)
    return value, [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients, strict=True)]


@jax.jit
def others(x):
    images, filters, squares = x[:8].reshape(1, 2, 8, 8), x[8:11, :6].reshape(1, 2, 3, 3), x[:3].reshape(3, 4, 4)
    return [
        jax.grad(lambda filters: (jax.lax.conv(images, filters, (2, 2), "SAME") ** 2).sum())(filters),
        jnp.linalg.cholesky(x.T @ x),
        jnp.linalg.solve(x.T @ x, x[0]),
        jnp.linalg.inv(squares + 2 * jnp.eye(4)),
        jnp.linalg.qr(squares, mode="r"),
    ]


random = np.random.default_rng(0)
data = [random.normal(size=shape).astype(np.float32) / 4 for shape in [(16, 32), (32,), (32, 4), (64, 16), (64, 4)]]
results = []
for device in jax.devices()[0], jax.devices("cpu")[0]:
    *weights, x, y = jax.device_put(data, device)
    for _ in range(3):
        value, weights = step(weights, x, y)
    results.append([value, *weights, *others(x)])
for ours, reference in zip(*results, strict=True):
    np.testing.assert_allclose(ours, reference, rtol=1e-4, atol=1e-5)
print(jax.devices()[0].platform)
