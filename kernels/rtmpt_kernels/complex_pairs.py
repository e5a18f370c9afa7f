"""Complex numbers as pairs of real arrays. On a CPU, XLA vectorises neither its own nor sines."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Real = Float[Array, "*shape"]
_TAYLOR_TERMS = {"float32": 7, "float64": 11}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Complex:
    re: Real
    im: Real

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(
            self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re
        )

    def plus(self, real: Real | float) -> "Complex":
        return Complex(self.re + real, self.im)

    def times(self, real: Real | float) -> "Complex":
        return Complex(self.re * real, self.im * real)

    @property
    def squared_size(self) -> Real:
        return self.re * self.re + self.im * self.im

    @property
    def conjugate(self) -> "Complex":
        return Complex(self.re, -self.im)

    def inverse(self) -> "Complex":
        return self.conjugate.times(1 / self.squared_size)

    def sqrt(self) -> "Complex":
        """Of a number in the upper half plane."""
        larger = jnp.sqrt((jnp.sqrt(self.squared_size) + jnp.abs(self.re)) / 2)
        smaller, right = self.im / (2 * larger), self.re >= 0
        return Complex(jnp.where(right, larger, smaller), jnp.where(right, smaller, larger))


@jax.custom_jvp
def turned(angle: Real) -> Complex:
    """exp(i angle), by Taylor series within a quarter turn of the real axis."""
    half_turns = jax.lax.round(angle / math.pi, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    rest, sign = angle - math.pi * half_turns, 1 - 4 * (half_turns / 2 - jnp.floor(half_turns / 2))
    square = -rest * rest
    cosine = sine = jnp.zeros_like(angle)
    for n in reversed(range(_TAYLOR_TERMS[angle.dtype.name])):
        cosine = cosine * square + 1 / math.factorial(2 * n)
        sine = sine * square + 1 / math.factorial(2 * n + 1)
    return Complex(sign * cosine, sign * rest * sine)


@turned.defjvp
def _turned_jvp(primals: tuple[Real], tangents: tuple[Real]) -> tuple[Complex, Complex]:
    value = turned(*primals)
    return value, Complex(-value.im, value.re).times(*tangents)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scaled:
    """``exp(log_size) * value``, which may lie far beyond what a float can hold."""

    log_size: Real
    value: Complex

    def __mul__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.log_size + other.log_size, self.value * other.value)

    @property
    def plain(self) -> Complex:
        return self.value.times(jnp.exp(self.log_size))
