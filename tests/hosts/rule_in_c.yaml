op: ApplyDecayInC
summary: Decay the state towards a value, in two passes that another call could come between.
attrs: {T: [float32, float64]}
inputs: {state: ref T, value: "T[]", decay: "T[]"}
c: |
  for (int64_t i = 0; i < state_size; i++) state[i] *= *decay;
  for (int64_t i = 0; i < state_size; i++) state[i] += (1 - *decay) * *value;
