# One small op for each thing that the drivers do and the built-in ops do not ask of them.
- op: Plus
  summary: A broadcasting map.
  attrs: {T: [float16, bfloat16, float32, int8, uint64]}
  inputs: {x: T, y: T}
  outputs: {z: T}
  kernel: z = x + y

- op: Quotient
  summary: A map with a precheck.
  inputs: {x: int32, y: int32}
  outputs: {z: int32}
  kernel: z = x // y

- op: Scale
  summary: A map with an option.
  inputs: {x: float32}
  options: {by: {type: float, default: 1.0}}
  outputs: {y: float32}
  kernel: y = x * by

- op: Weigh
  summary: Whole rows, with operands that lack an axis.
  attrs: {T: [float16, float32]}
  inputs: {x: "T[..., n]", gain: "T[n]", shift: "T[...]"}
  outputs: {y: "T[..., n]", total: "T[...]"}
  kernel: |
    total = sum(x * gain) + shift
    y = x - total

- op: Total
  summary: Whole rows, with nothing written per element.
  inputs: {x: "float32[..., n]"}
  outputs: {y: "float32[...]"}
  kernel: y = sum(x)

- op: ApplyTally
  summary: An update with state per row.
  attrs: {T: [float16, float32]}
  inputs: {var: "ref T[..., n]", tally: "ref T[...]", step: "T[..., n]"}
  variants: [sparse]
  kernel: |
    tally += sum(step)
    var += step

- op: Pick
  summary: A parallel `c` body with a condition on every element.
  inputs: {table: "float32[n]", ids: int64}
  outputs: {picked: {type: float32, shape: "native_helpers:shape_of_ids"}}
  requires: [0 <= ids < n]
  c:
    main: PARALLEL(ids_size, 2, NULL);
    parallel: for (int64_t i = BEGIN; i < END; i++) picked[i] = table[ids[i]];

- op: Positives
  summary: A `c` body that sizes its output.
  inputs: {x: float32}
  options: {spare: {type: int, default: 0}}
  outputs: {y: "float32[m]"}
  c: |
    SCRATCH(float, found, x_size + spare);
    int64_t count = 0;
    for (int64_t i = 0; i < x_size; i++)
      if (x[i] > 0) found[count++] = x[i];
    ALLOCATE(y, count);
    if (count == 0) FAIL("none of %" PRId64 " is positive", x_size);
    memcpy(y, found, count * sizeof *y);

- op: Misshapen
  summary: A `c` body that may break the spec's word about its output.
  inputs: {sizes: "int64[rank]"}
  outputs: {y: "int8[m, 2]"}
  c: |
    ALLOCATE_SHAPE(y, rank, sizes);
    memset(y, 1, y_size);

- op: Count
  summary: A `c` body whose shape is the value of an input.
  inputs: {n: "int32[]"}
  outputs: {y: "int32[n]"}
  c: for (int32_t i = 0; i < y_size; i++) y[i] = i;

- op: Clear
  summary: A `c` body with state.
  inputs: {state: ref float32}
  c: memset(state, 0, state_size * sizeof *state);

- op: Host
  summary: A Python body.
  inputs: {x: "float32[n]"}
  outputs: {a: "float32[n]", b: "float32[n]"}
  python: native_helpers:host

- op: Spread
  summary: A `c` body with a list of tensors, and a shape that is the value of a later input.
  inputs: {xs: list(float32), sizes: int64}
  outputs: {y: {type: float32, shape: "native_helpers:shape_from_sizes"}}
  c: |
    float total = 0;
    for (int64_t k = 0; k < xs_count; k++)
      for (int64_t i = 0; i < xs[k].size; i++) total += ((const float *)xs[k].data)[i];
    for (int64_t i = 0; i < y_size; i++) y[i] = total;

- op: Survey
  summary: Reductions of bools, and a string option.
  inputs: {x: "float32[..., n]"}
  options: {rows: {type: string, default: any}}
  outputs: {y: "bool[...]"}
  kernel: y = amax(x > 0) if rows == "any" else amin(x > 0)
