"""Compiles loops.c, draws arguments and measures errors. Run it to measure docs/accuracy.md."""

import ctypes
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from opwright.generator.build.compiler import Compiler
from opwright.runtime.core.calls import available_isas

SOURCE = Path(__file__).with_name("loops.c")
ROOT = Path(__file__).parents[2]
COMPILER = Compiler.find()
FLAGS = [*COMPILER.compile_flags, "-fvisibility=default", "-Wall", "-Wextra", "-Werror", "-shared"]
ISA_FLAGS = {isa.name: isa.flags for isa in COMPILER.instruction_sets}
C_TYPES = {np.float32: "float", np.float64: "double", np.longdouble: "long double"}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}
TRIG_LIMIT = {np.float32: 2.0**17, np.float64: 2.0**20}
FUNCTIONS = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log1p",
    "pow",
    "tanh",
    "sigmoid",
    "softplus",
    "erf",
    "erfc",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "lgamma",
    "digamma",
]


class Loops:
    """loops.c for one dtype: the vector math for an instruction set, or libm when that is None."""

    def __init__(self, folder, dtype, isa=None):
        self.dtype, self.isa = dtype, isa
        library = Path(folder, f"{dtype.__name__}_{isa}.so")
        command = [
            *COMPILER.command,
            *FLAGS,
            f"-DREAL={C_TYPES[dtype]}",
            str(SOURCE),
            "-o",
            str(library),
        ]
        if isa:
            command += [
                "-Rpass=loop-vectorize" if "clang" in COMPILER.version else "-fopt-info-vec"
            ]
            command += [f"-I{ROOT / 'runtime/native/include'}", *ISA_FLAGS[isa]]
            command += [f"-DSUFFIX=f{np.finfo(dtype).bits}"]
        compiled = subprocess.run([*command, "-lm"], capture_output=True, text=True)
        assert compiled.returncode == 0, compiled.stderr
        self._remarks = compiled.stderr
        self._library = ctypes.CDLL(str(library))

    def scalar_loops(self):
        """Returns the names of the loops that the compiler did not report as vectorised."""
        reports = re.findall(r"loops\.c:(\d+):.*(?:loop vectorized|vectorized loop)", self._remarks)
        lines = enumerate(SOURCE.read_text().splitlines(), 1)
        loops = [(str(number), re.match(r"LOOP\((\w+)", line)) for number, line in lines]
        return {match[1] for number, match in loops if match and number not in reports}

    def __call__(self, name, x, y=0, *, through=None):
        """Runs a loop, directly or through the C function so named."""
        x, y = (np.ascontiguousarray(a, self.dtype) for a in np.broadcast_arrays(x, y))
        out = np.full_like(x, 12345)
        arguments = [ctypes.c_size_t(x.size), *(a.ctypes for a in (x, y, out))]
        loop = self._library[f"loop_{name}"]
        if through:
            self._library[through](loop, *arguments)
        else:
            loop(*arguments)
        return out


@np.errstate(all="ignore")
def ulp_errors(got, exact, least=0):
    """Errors in units of the last place of `exact`, or of `least` where that is greater.

    They are infinite for a wrong sign or a wrong NaN.
    """
    info = np.finfo(got.dtype)
    beyond = np.ldexp(exact.dtype.type(1), info.maxexp)  # infinity is the number after the largest
    wide, clipped = (np.clip(a.astype(exact.dtype), -beyond, beyond) for a in (got, exact))
    exponent = np.frexp(np.clip(np.fmax(np.abs(clipped), least), info.smallest_normal, info.max))[1]
    errors = np.ldexp(np.abs(wide - clipped), info.nmant + 1 - exponent).astype(np.float64)
    is_flipped = (np.signbit(got) != np.signbit(exact)) & (np.abs(exact) >= least)
    errors[np.isnan(errors) | is_flipped] = np.inf
    errors[np.isnan(got) & np.isnan(exact)] = 0
    return errors


def least_unit(name, libm, x):
    """Where a result counts as larger than it is, as docs/accuracy.md says."""
    if name not in ("lgamma", "digamma"):
        return 0
    near_root = np.abs(x - 1.4616) < 0.01 if name == "digamma" else False  # where the series errs
    return np.where(x < 0, libm(name, 4 - x), np.where(near_root, 0.01, 0))


def neighbours(values, dtype, reach):
    """The numbers within `reach` steps of each value, with both signs."""
    bits = np.abs(np.asarray(values, dtype)).view(f"i{np.dtype(dtype).itemsize}")
    near = np.abs(bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).view(dtype)
    return np.concatenate([near.ravel(), -near.ravel()])


def any_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


@np.errstate(all="ignore")
def unary_arguments(rng, dtype, count):
    """Random arguments at every scale, and those around each seam of the algorithms."""
    info = np.finfo(dtype)
    log_range = -np.log(float(info.smallest_subnormal))
    powers = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp))
    seams = [0, 4, 6, 10, 20, 40, info.max, np.log(float(info.max)), log_range, 1 - 0.5**0.5]
    seams += [0.5, 1, 2, 8, np.log(float(info.max)) + np.log(2), info.maxexp, 2.0**-60]
    parts = [
        any_bits(rng, dtype, count),
        *(rng.uniform(-scale, scale, count) for scale in (0.5, 2, 8, 40, 1.05 * log_range)),
        rng.choice([-1, 1], count) * np.exp2(rng.uniform(-60, 21, count)),
        1 + rng.uniform(-1, 1, count) * np.exp2(rng.uniform(-info.nmant, 0, count)),
        neighbours(seams, dtype, 200),
        neighbours(np.arange(160) / 4, dtype, 4),
        neighbours(np.concatenate([powers, powers * 2**0.5, powers * 2**0.5 - 1]), dtype, 2),
        neighbours(np.arange(1, 6 * log_range) * np.log(2) / 4, dtype, 2),
    ]
    return np.concatenate([part.astype(dtype) for part in parts]), dtype(0)


@np.errstate(all="ignore")
def pow_arguments(rng, dtype, count):
    """Pairs whose results cover the whole range, above all from bases near 1 and near sqrt(2)."""
    log_range = -np.log(float(np.finfo(dtype).smallest_subnormal))
    bases = [
        np.abs(any_bits(rng, dtype, count)),
        rng.uniform(0.68, 0.74, count),
        rng.uniform(1.36, 1.46, count),
        1 + rng.uniform(-1, 1, count) * np.exp2(rng.uniform(-np.finfo(dtype).nmant, 0, count)),
    ]
    x = np.concatenate(bases).astype(dtype)
    y = rng.uniform(-1.02, 1, x.size) * log_range / np.log(x)
    xs = [x, any_bits(rng, dtype, count), rng.uniform(-10, 10, count), rng.uniform(0, 100, count)]
    ys = [y, any_bits(rng, dtype, count), rng.integers(-30, 30, count), rng.uniform(-2, 2, count)]
    return np.concatenate(xs).astype(dtype), np.concatenate(ys).astype(dtype)


def atan2_arguments(rng, dtype, count):
    """Points in every direction, and of every size and ratio."""
    pairs = [any_bits(rng, dtype, 2 * count), rng.normal(size=8 * count).astype(dtype)]
    return np.concatenate(pairs).reshape(-1, 2).T


def arguments(name, dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    x, y = {"pow": pow_arguments, "atan2": atan2_arguments}.get(name, unary_arguments)(
        rng, dtype, count
    )
    # A signalling NaN is outside C99: libm's pow(NaN, 0) treats it differently.
    return np.where(np.isnan(x), dtype("nan"), x), np.where(np.isnan(y), dtype("nan"), y)


def right_angles(dtype):
    """The number nearest each multiple of pi/2 up to the limit: the hardest to reduce."""
    right_angle = 2 * np.arctan(np.longdouble(1))
    return (np.arange(int(TRIG_LIMIT[dtype] / right_angle) + 1) * right_angle).astype(dtype)


def sweep_arguments(name, dtype):
    for seed in range(20):
        yield arguments(name, dtype, 50_000, seed)
    if name in ("sin", "cos", "tan"):
        yield right_angles(dtype), 0
    if dtype is np.float32 and name not in ("pow", "atan2"):
        stride, block = 101, 101 << 15
        for start in range(0, 1 << 32, block):
            yield np.arange(start, min(start + block, 1 << 32), stride, np.uint32).view(dtype), 0


@np.errstate(all="ignore")
def main():
    with tempfile.TemporaryDirectory() as folder:
        for dtype, wider in WIDER.items():
            libm = Loops(folder, wider)
            builds = [
                Loops(folder, dtype, isa) for isa in available_isas()[:2]
            ]  # AVX-512 is as AVX2
            for name in sys.argv[1:] or FUNCTIONS:
                worst = dict.fromkeys(builds, 0.0)
                for x, y in sweep_arguments(name, dtype):
                    exact, least = libm(name, x, y), least_unit(name, libm, x)
                    for loops in builds:
                        errors = ulp_errors(loops(name, x, y), exact, least)
                        worst[loops] = max(worst[loops], errors.max())
                figures = (f"{loops.isa} {error:.2f}" for loops, error in worst.items())
                print(dtype.__name__, name, *figures, flush=True)


if __name__ == "__main__":
    main()
