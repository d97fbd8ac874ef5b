op: ReportUninitialized
summary: List the variables and resources that are not initialised.
inputs:
  names: {type: "string[n]", doc: Their names.}
  is_initialized: {type: "bool[n]", doc: Whether each is initialised.}
outputs:
  missing: {type: "string[count]", doc: "The names of those that are not, in order."}
python: opwright.opdefs.state.readiness:report_uninitialized
examples:
  - inputs: {names: [w, b, step], is_initialized: [false, true, false]}
    outputs: {missing: [w, step]}
