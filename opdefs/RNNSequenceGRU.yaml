name: RNNSequenceGRU
summary: A GRU layer in one or both directions, with an optional initial state.
family: loop
mnn: {op: RNNSequenceGRU, table: RNNParam}
types: {T: [float]}
# The sequence [steps, batch, width]; five tensors for each direction; optionally the state [directions, batch, units].
# The five are the update and reset gates' weights [width + units, 2 * units] and bias, the candidate's weights
# [width + units, units] and bias, and the recurrent bias of all three.
inputs: {tensors: T...}
output: {states: T, lastStates: "T?"}
attributes:
  units: {type: int, field: numUnits, default: 1}
  bidirectional: {type: bool, field: isBidirectionalRNN, default: false}
  linearBeforeReset: {type: bool, field: linearBeforeReset, default: false}
  keepAllOutputs: {type: bool, field: keepAllOutputs, default: true}
require:
  shape.size() == 3 && units > 0: the sequence must have rank 3, and units must be positive
  keepAllOutputs || outputCount == 1: a second output needs keepAllOutputs
fuses: {ADD: a + b, SUB: a - b, MUL: a * b}
unary: UnaryOp
shape: "[*tensors[0].shape[: int(keepAllOutputs)], 1 + bidirectional, tensors[0].shape[1], units]"
lowering: |
  const int64_t steps = shape[0];
  const int64_t batch = shape[1];
  const int64_t width = shape[2];
  const int64_t directions = bidirectional ? 2 : 1;
  const int64_t size = batch * units;
  const LoopMatrix x = loops.getInput(0, steps * batch, width);
  const LoopMatrix projected = loops.addScratch(steps * batch, 3 * units);
  const LoopMatrix weights = loops.addScratch(3 * units, units);
  const LoopMatrix products = loops.addScratch(batch, 3 * units);
  const LoopMatrix history = loops.addScratch(steps + 1, size);
  const LoopMatrix resetState = loops.addScratch(batch, units);
  const auto getGate = [&](const LoopMatrix& matrix, int64_t gate) { return matrix.sliceColumns(gate * units, units); };

  for (int64_t reversed = 0; reversed < directions; ++reversed) {
      // Inputs 1 and 2 of a direction have the first two gates, and inputs 3 and 4 the third.
      for (const int64_t part : {0, 1}) {
          const int64_t input = 5 * reversed + 2 * part + 1;
          const int64_t first = 2 * part * units;
          const int64_t count = (2 - part) * units;
          const LoopMatrix both = loops.getInput(input, width + units, count).transpose();
          loops.planCopy(weights.sliceRows(first, count), both.sliceColumns(width, units));
          loops.addGemm(projected.sliceColumns(first, count), x, both.sliceColumns(0, width),
                        loops.getInput(input + 1, 1, count));
      }
      loops.planLoop(1);

      const int64_t start = reversed * steps;
      const int64_t step = 1 - 2 * reversed;
      const int64_t initial = 1 + 5 * directions;
      loops.planCopy(history.sliceRows(start, 1),
                     inputCount > initial ? loops.getInput(initial, directions, size).sliceRows(reversed, 1) : LoopMatrix{});
      const LoopMatrix previous = history.sliceRows(start, 1, step).reshape(batch, units);
      const LoopMatrix next = history.sliceRows(start + step, 1, step).reshape(batch, units);
      const LoopMatrix current = projected.sliceRows((start - reversed) * batch, batch, step * batch);
      const LoopMatrix bias = loops.getInput(5 * reversed + 5, 1, 3 * units);
      const int64_t firstCount = (linearBeforeReset ? 3 : 2) * int64_t{units};
      loops.addGemm(products.sliceColumns(0, firstCount), previous, weights.sliceRows(0, firstCount));
      for (const int64_t index : {0, 1}) {
          const LoopMatrix gate = getGate(products, index);
          loops.addElementwise("ADD", gate, gate, getGate(bias, index));
          loops.addElementwise("ADD", gate, gate, getGate(current, index));
          loops.addElementwise("SIGMOID", gate, gate);
      }
      const LoopMatrix candidate = getGate(products, 2);
      if (!linearBeforeReset) {
          loops.addElementwise("MUL", resetState, getGate(products, 1), previous);
          loops.addGemm(candidate, resetState, weights.sliceRows(firstCount, units));
      }
      loops.addElementwise("ADD", candidate, candidate, getGate(bias, 2));
      if (linearBeforeReset) {
          loops.addElementwise("MUL", candidate, candidate, getGate(products, 1));
      }
      loops.addElementwise("ADD", candidate, candidate, getGate(current, 2));
      loops.addElementwise("TANH", candidate, candidate);
      loops.addElementwise("SUB", next, previous, candidate);
      loops.addElementwise("MUL", next, next, getGate(products, 0));
      loops.addElementwise("ADD", next, next, candidate);
      loops.planLoop(steps);

      if (keepAllOutputs) {
          loops.planCopy(loops.getOutput(0, steps, directions * size).sliceColumns(reversed * size, size),
                         history.sliceRows(1 - reversed, steps));
      }
      if (!keepAllOutputs || outputCount > 1) {
          loops.planCopy(loops.getOutput(outputCount - 1, directions, size).sliceRows(reversed, 1),
                         history.sliceRows(steps - start, 1));
      }
  }
reference: |
  x, directions = tensors[0], 1 + bidirectional
  steps, batch, width = x.shape
  states, last = np.zeros((steps, directions, batch, units)), np.zeros((directions, batch, units))
  if len(tensors) > 1 + 5 * directions:
      last = tensors[-1].reshape(last.shape).copy()
  for d in range(directions):
      gate_weights, gate_bias, weights, bias, recurrent_bias = tensors[1 + 5 * d : 6 + 5 * d]
      recurrent_gate_bias, recurrent_bias = np.split(recurrent_bias.ravel(), [2 * units])
      for t in range(steps)[:: 1 - 2 * d]:
          h = last[d]
          z, r = np.hsplit(1 / (1 + np.exp(-(np.hstack([x[t], h]) @ gate_weights + gate_bias + recurrent_gate_bias))), 2)
          recurrent = r * (h @ weights[width:] + recurrent_bias) if linearBeforeReset else r * h @ weights[width:] + recurrent_bias
          states[t, d] = last[d] = z * h + (1 - z) * np.tanh(x[t] @ weights[:width] + bias + recurrent)
  return (states, last) if keepAllOutputs else last
cases: |
  def make_case(steps, batch, width, units, has_state=False, **attributes):
      directions = 1 + attributes.get("bidirectional", False)
      weights = [(width + units, 2 * units), (2 * units,), (width + units, units), (units,), (3 * units,)]
      shapes = [(steps, batch, width), *weights * directions, *[(directions, batch, units)] * has_state]
      return shapes, {"units": units, **attributes}

  return {
      "forward": make_case(4, 3, 5, 6),
      "linear": make_case(4, 3, 5, 16, True, linearBeforeReset=True),
      "bidirectional": make_case(3, 2, 8, 8, True, bidirectional=True),
      "bidirectional_linear": make_case(3, 1, 7, 9, bidirectional=True, linearBeforeReset=True),
      "last_states": make_case(3, 2, 4, 5, True, bidirectional=True, keepAllOutputs=False),
      "launch_per_step": make_case(3, 3, 6, 80, True, linearBeforeReset=True),
      "one_unit": make_case(2, 3, 1, 1, True),
      "no_steps": make_case(0, 2, 3, 4, True, keepAllOutputs=False),
  }
tolerance: 8
