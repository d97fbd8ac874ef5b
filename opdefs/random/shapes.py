"""Shapes of the random ops."""

from ..shapes import given_shape

uniform_shape = given_shape("StatelessRandomUniform")
normal_shape = given_shape("StatelessRandomNormal")
truncated_shape = given_shape("StatelessTruncatedNormal")
integer_shape = given_shape("StatelessRandomUniformInt")
block_shape = given_shape("StatelessScaledRandomBlock")
integer_block_shape = given_shape("StatelessRandomUniformIntBlock")
