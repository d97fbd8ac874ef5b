# Deliberate faults, which only a sanitizer notices.
- op: Overrun
  summary: Writes one element past its output.
  inputs: {x: "int8[n]"}
  outputs: {y: "int8[n]"}
  c: for (int64_t i = 0; i <= y_size; i++) y[i] = 1;

- op: Shift
  summary: Shifts by a count that it does not check.
  inputs: {x: "int32[]"}
  outputs: {y: "int32[]"}
  c: "*y = 1 << *x;"

- op: Race
  summary: Has every thread add to one element.
  inputs: {x: "float32[n]"}
  outputs: {y: "float32[]"}
  c:
    main: |
      *y = 0;
      PARALLEL(x_size, 100, NULL);
    parallel: for (int64_t i = BEGIN; i < END; i++) *y += x[i];
