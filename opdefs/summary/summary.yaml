- op: ScalarSummary
  group: summary
  summary: Label a scalar for a summary writer.
  description: >
    A summary is the text of a JSON object from tags to numbers, so making one needs no TensorBoard.
  attrs: {T: number}
  inputs:
    tags: {type: "string[]", doc: The name of the chart.}
    values: {type: "T[]", doc: The value to plot.}
  outputs:
    summary: {type: "string[]", doc: A summary of that one value.}
  python: opwright.opdefs.summary.summaries:scalar_summary
  gradient: {values: none}
  examples:
    - inputs: {tags: loss, values: 2}
      outputs: {summary: '{"loss": 2.0}'}

- op: MergeSummary
  group: summary
  summary: Join summaries into one.
  inputs:
    inputs: {type: list(string), doc: The summaries. No two may have the same tag.}
  outputs:
    summary: {type: "string[]", doc: A summary of all their values.}
  python: opwright.opdefs.summary.summaries:merge_summary
  examples:
    - inputs: {inputs: ['{"loss": 2.0}', '{"rate": 0.5}']}
      outputs: {summary: '{"loss": 2.0, "rate": 0.5}'}
